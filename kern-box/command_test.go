package main

import (
	"os"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func TestExitCodes(t *testing.T) {
	l := user(t)
	l.Load("scripts", nil, kerntest.Busybox(t), kerntest.Layer{
		kerntest.Regular("bin/crlf", "#!/bin/sh\r\ntrue\r\n", 0o755),
		kerntest.Regular("bin/bare", "true\n", 0o755),
		kerntest.Regular("sbin/locked", "#!/bin/sh\n", 0o644),
	})
	l.sh("exit 9").Exits(9).Quietly()
	l.box("--", "/nope").Exits(127).Says("/nope", "not found")
	l.box("--", "nope").Exits(127).Says("not found")
	l.box("--", "/bin").Exits(126).Says("permission denied")
	l.box("--image", "scripts", "--", "locked").Exits(126).Says("permission denied")
	l.box("--image", "scripts", "--", "crlf").Exits(127).Says("interpreter", "CRLF")
	l.box("--image", "scripts", "--", "bare").Exits(126).Says("#! line")
	l.box("--ulimit", "cpu=1", "--", "sh", "-c", "while :; do :; done").Exits(128 + 9)
}

func TestTheImageConfigurationApplies(t *testing.T) {
	l := user(t)
	l.Load("app", map[string]any{
		"Entrypoint": []string{"sh", "-c", `echo "$(id -u) $PWD $COLOUR $*"`, "sh"},
		"Cmd":        []string{"default", "words"},
		"Env":        []string{"COLOUR=red"},
		"WorkingDir": "/srv/app",
		"User":       "nobody",
	}, kerntest.Busybox(t))
	l.box("--image", "app").Prints("65534 /srv/app red default words")
	l.box("--image", "app", "-u", "root", "-w", "/tmp", "-e", "COLOUR=blue", "--", "mine").Prints("0 /tmp blue mine")
	l.box("--image", "app", "--entrypoint", "echo").Prints("")
	l.box("--image", "app", "--entrypoint", "", "--", "echo", "direct").Prints("direct")
	l.box("--image", "app", "--entrypoint", "").Refuses("no command")
	// A working folder that kern creates belongs to the user who works in it.
	l.box("--image", "app", "--entrypoint", "touch", "--", "file").Exits(0)
}

func TestTheEnvironmentIsClean(t *testing.T) {
	l := user(t)
	l.Env = append(l.Env, "SECRET=hunter2", "PASSED=on")
	l.box("dev", "-e", "PASSED", "-e", "ABSENT", "-e", "GOMAXPROCS", "-e", "A=b=c d", "--", "env").Prints(
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOSTNAME=dev", "HOME=/root", "PASSED=on", "A=b=c d")
	l.Shell("GOMAXPROCS=3 kern box --image busybox -e GOMAXPROCS -- sh -c 'echo $GOMAXPROCS'").Prints("3")
}

func TestEnvFilesAsPeopleSaveThem(t *testing.T) {
	l := user(t)
	l.Env = append(l.Env, "PASSED=on")
	const clean = "A=1\n# a comment\n\nQUOTED=\"two words\" # kept\nPASSED\nB=file\n"
	for _, content := range []string{
		clean,
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.TrimSpace(strings.ReplaceAll(clean, "\n", "\n \t")),
	} {
		l.WriteFile("env", content, 0o644)
		l.sh(`echo "[$A][$QUOTED][$PASSED][$B]"`, "-e", "B=flag", "--env-file", "env").Prints(`[1]["two words" # kept][on][flag]`)
	}
	for content, complaint := range map[string]string{
		"\xff\xfeA\x00=\x001\x00":            "env:1: not UTF-8",
		"A=1\rB=2\r":                         "env:1: not UTF-8 text with LF or CRLF",
		"A=1\nexport B=2\n":                  `env:2: the variable name "export B"`,
		"=1\n":                               "env:1: a variable has no name",
		"A=" + strings.Repeat("x", 200_000):  "128 KiB",
		strings.Repeat("# comment\n", 700e3): "6 MiB",
	} {
		l.WriteFile("env", content, 0o644)
		l.sh("true", "--env-file", "env").Refuses(complaint)
	}
}

func TestNames(t *testing.T) {
	l := user(t)
	l.sh("hostname; cat /etc/hostname; hostname -i", "dev").Prints("dev", "dev", "127.0.1.1")
	l.sh("hostname; grep -c localhost /etc/hosts", "--hostname", "other.test", "dev").Prints("other.test", "2")
}

func TestLimitsAndSettings(t *testing.T) {
	l := user(t)
	l.sh("ulimit -Sn; ulimit -Hn", "--ulimit", "nofile=100:200").Prints("100", "200")
	// The Go runtime raises its own limit, and the caller's mask and ignored signals are its own affair.
	l.Shell(`ulimit -Sn 321; umask 077; trap '' TERM
		kern box --image busybox -- sh -c 'ulimit -Sn; umask'
		kern box --image busybox -- grep -E '^Sig(Blk|Ign)' /proc/self/status`).
		Prints("321", "0022", "SigBlk:\t0000000000000000", "SigIgn:\t0000000000000000")
	l.Shell(`ulimit -n 500; kern box --image busybox --ulimit nofile=600 -- true`).Refuses("nofile", "hard limit")
	l.sh("cat /proc/sys/net/core/somaxconn /proc/sys/net/ipv4/ip_unprivileged_port_start",
		"--sysctl", "net.core.somaxconn=77", "--sysctl", "net.ipv4.ip_unprivileged_port_start=500").Prints("77", "500")
	l.sh("true", "--sysctl", "net.no.such=1").Refuses("net.no.such")
}

func TestBadCommandLines(t *testing.T) {
	l := user(t)
	for line, complaint := range map[string]string{
		"--imgae x":                              "did you mean --image?",
		"dev sh":                                 "put the command after --",
		"a/b":                                    "not a valid name",
		"--hostname a;b":                         "--hostname",
		"--rootfs .":                             "give one",
		"--pull sometimes":                       "missing, always or never",
		"--image host --pull always":             "--pull always",
		"--image absent --pull never":            "kern pull absent",
		"--image UPPER":                          "UPPER",
		"--net bridge":                           "none, nat, host or",
		"-w relative":                            "absolute",
		"-u ghost":                               `user "ghost"`,
		"-u root:ghosts":                         `group "ghosts"`,
		"-u -1":                                  `user "-1"`,
		"-e =x":                                  "no name",
		"--env-file absent":                      "absent",
		"-v :/tmp":                               "SRC:DST",
		"-v ./absent:/x":                         "does not exist",
		"-v .:x":                                 "absolute",
		"-v .:/x:z":                              `option "z"`,
		"-v .:/x --tmpfs /x/":                    "two mounts",
		"--tmpfs /x:size=1m,context=y":           `option "context=y"`,
		"--cap-add FLY":                          `"FLY"`,
		"--cap-drop FLY":                         `"FLY"`,
		"--ulimit nofile":                        "SOFT[:HARD]",
		"--ulimit nofile=2:1":                    "above the hard",
		"--ulimit files=1":                       `"files"`,
		"--sysctl vm.swappiness=1":               "the host's",
		"--sysctl net...vm.swappiness=1":         "NAME=VALUE",
		"--net host --sysctl net.core.x=1":       "would change the host",
		"--security-opt seccomp=unconfined":      "not supported",
		"--security-opt no-new-privileges=maybe": "not supported",
		"--security-profile strict":              "untrusted",
		"--timeout soon":                         "such as 30",
		"-v a@b:/x":                              "not a valid name",
		"--restart always":                       "add -d",
		"--health-cmd true":                      "add -d",
		"-d --restart=sometimes":                 "unless-stopped",
		"-d --restart on-failure:x":              "on-failure:N",
		"db -d --restart sometimes":              "unless-stopped",
		"-d --restart sometimes db":              "unless-stopped",
		"-d --health-cmd=":                       "--health-cmd is empty",
		"-v x:/dev":                              "/dev holds",
		"-v /dev/":                               "/dev holds",
		"--tmpfs /dev":                           "/dev holds",
		"-d --rm --restart":                      "drop one",
		"-d --health-interval 1":                 "add --health-cmd",
		"-d --log-opt tag=x":                     "max-size",
		"--stop-signal NOPE":                     "not a signal",
		"--secret absent":                        "absent",
		"--secret /etc/passwd:../x":              "FILE:NAME",
		"-d --secret /dev/null":                  "regular file",
		"--label =x":                             "KEY=VALUE",
		"--status-fd 1":                          "3 or above",
		"--status-fd 3":                          "not open for writing",
	} {
		l.box(append(strings.Fields(line), "--", "echo", "ran")...).Refuses(complaint)
	}
	l.box("-u", "\x1b[2J").Refuses(`\x1b[2J`)
}

func TestPlanRunsNothing(t *testing.T) {
	l := user(t)
	l.Shell(`mkdir w; kern box --image busybox --plan -v ./w:/w -- touch /w/ran >plan
		grep -oE '^(create the network|mount the overlay|pivot|bind .* to /w$|install the seccomp allowlist|execute touch)' plan
		ls w`).
		Prints("create the network", "bind "+l.Path("w")+" to /w", "mount the overlay", "pivot", "bind "+l.Path("w")+" to /w",
			"install the seccomp allowlist", "execute touch")
	l.box("--image", "absent", "--plan").Refuses("kern pull absent")
}

func TestAnotherStateFormatIsRefused(t *testing.T) {
	l := user(t)
	if err := os.WriteFile(l.State("format"), []byte("99\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	l.sh("true").Refuses(`format "99"`, "upgrade")
}
