package main

import (
	"testing"

	"kern/lib/kerntest"
)

func TestMountFlag(t *testing.T) {
	l := user(t)
	l.WriteFile("a:b,c/file", "inside\n", 0o644)
	l.sh("cat /x:y/file; touch /x:y/new || echo read-only", "--mount", `type=bind,"src=./a:b,c",dst=/x:y,readonly`).Prints("inside", "read-only")
	l.sh("ls /etc", "--mount", "source=bare,target=/etc,volume-nocopy").Prints()
	l.sh("ls /etc/passwd", "--mount", "target=/etc").Prints("/etc/passwd")
	for text, want := range map[string]string{
		"type=bind,target=/x": "with a source", "type=tmpfs,target=/x": "--tmpfs", "source=v": "absolute",
		"target=/x,volume-subpath=a": "volume-subpath", "target=/x,ro=maybe": "true or false", `target="/x`: "quotes",
	} {
		l.box("--mount", text).Refuses("--mount", want)
	}
}

func TestShmSize(t *testing.T) {
	l := user(t)
	l.sh("df -k /dev/shm | awk 'NR == 2 { print $2 }'", "--shm-size", "1g").Prints("1048576")
	l.box("--shm-size", "much").Refuses("--shm-size much")
}

func TestDeviceFlag(t *testing.T) {
	l := user(t)
	l.sh("head -c 3 /dev/other | wc -c", "--device", "/dev/zero:/dev/other:rwm").Prints("3")
	l.withHostFiles("mkdir nodes; mount -t tmpfs none nodes; mknod -m 666 nodes/z c 1 5; touch nodes/plain",
		`kern box --image busybox --device "$PWD/nodes:/dev/set" -- sh -c 'ls /dev/set; head -c 2 /dev/set/z | wc -c'`).Prints("z", "2")
	for text, want := range map[string]string{"/dev/absent": "does not exist", "/dev/zero:r": "both reading and writing", "zero": "absolute", "/dev/ptmx": "no box may have it", l.Path("nodes"): "no device"} {
		l.box("--device", text).Refuses(want)
	}
}

func TestGroupAdd(t *testing.T) {
	l := user(t)
	l.sh("id -G", "-u", "5:6", "--group-add", "nobody", "--group-add", "44").Prints("6 44 65534")
	l.box("--group-add", "absent").Refuses("--group-add absent", "/etc/group")
	as(t, kerntest.NoRange).box("--group-add", "44").Refuses("no such id")
}

func TestSecretsAnywhere(t *testing.T) {
	l := user(t)
	l.WriteFile("pw", "hush\n", 0o600)
	l.sh("stat -c '%n %u %g %a' /run/secrets/own /app/key; cat /app/key; echo x >/app/key || echo read-only", "--read-only",
		"--secret", "source=pw,target=own,uid=7,mode=0400", "--secret", "source=pw,target=/app/key,gid=8,mode=640").
		Prints("/run/secrets/own 7 0 400", "/app/key 0 8 640", "hush", "read-only")
	l.sh("cat /run/secrets/pw /run/secrets/deep/pw", "--secret", "pw", "--secret", "source=pw,target=deep/pw").Prints("hush", "hush")
	l.box("--secret", "source=pw,mode=4755").Refuses("mode=4755")
	l.box("--secret", "source=pw,uid=99999999").Refuses("has no id")
}

func TestArgumentsFromADescriptor(t *testing.T) {
	l := user(t)
	l.Shell(`kern box --args 3 --image busybox -- sh -c 'echo "$A"; ls /proc/$$/fd; true' 3< <(printf '%s\0' -e $'A=two\nlines')`).Prints("two", "lines", "0", "1", "2")
	l.Shell(`kern box --args 3 3<<<-d`).Refuses("NUL")
	l.Kern("box", "--args", "9").Refuses("no open descriptor")
	l.box("--args", "3").Refuses("first two words")
}

func TestProbeWithoutAShell(t *testing.T) {
	l := user(t)
	l.serve("list", "rm /bin/sh", "--health-cmd", `["CMD", "test", "!", "-e", "/bin/sh"]`, "--health-interval", "20ms", "--health-retries", "9999")
	l.serve("shell", "", "--health-cmd", `[ "$HOME" ]`, "--health-interval", "20ms")
	l.awaitInspect("list", "{{.State.Health.Status}}", "healthy")
	l.awaitInspect("shell", "{{.State.Health.Status}}", "healthy")
}

func TestSharingTheNetworkOfABox(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.inWorld(`kern pod create shop >/dev/null; serve db --pod shop; serve vpn --pod shop --add-host far:203.0.113.2
			try "--net container:vpn" 127.0.0.1:7 db:7 one.test:7 far:7
			kern box side --image busybox -d --net container:vpn --keep-id -u 7 -- sleep 1000 >/dev/null
			kern exec side sh -c 'id -u; echo hi | nc 127.0.0.1 7 | head -n 1 | cut -c -2'
			try "--net container:side" 127.0.0.1:7
			kern box --image busybox --net container:vpn --cap-add NET_ADMIN -- ip link set eth0 down 2>/dev/null || echo no rights`).
			Prints("yes yes yes yes", "7", "hi", "yes", "no rights")
		l.box("--net", "container:vpn").Refuses("container:vpn", "not running")
		l.box("--net", "container:vpn", "-p", "80").Refuses("give those flags to it")
	})
}

func TestAliasesOfOneNetwork(t *testing.T) {
	user(t).inWorld(`kern pod create shop --network a --network b >/dev/null
		serve db --pod shop --pod-network a,alias=Store --pod-network b
		try "--pod shop --pod-network a" store:7 db:7; try "--pod shop --pod-network b" store:7 db:7`).Prints("yes yes", "no yes")
}

func TestResolverSettings(t *testing.T) {
	l := user(t)
	l.inWorld(`try "--net nat --dns-search cdn.test" a:7 wiki:7
		kern box --image busybox --net host --dns-option attempts:1 -- cat /etc/resolv.conf
		kern pod create shop --network in,internal,subnet=172.28.0.0/24 >/dev/null
		serve db --pod shop --pod-network in:172.28.0.9
		kern box names --image busybox -d --pod shop --pod-network in:172.28.0.53 -v ./probe:/probe -- /probe dns 172.28.0.53 own.test=172.28.0.9 >/dev/null
		until [ -n "$(kern logs names)" ]; do :; done
		try "--pod shop --dns 172.28.0.53" own.test:7 db:7 one.test:7`).
		Prints("yes no", "nameserver 127.0.0.53", "search corp.test", "options attempts:1", "yes yes no")
	l.box("--net", "nat", "--dns-option", "a\nnameserver 1.2.3.4").Refuses("--dns-option")
	l.box("--dns-search", "x.test").Refuses("need a network")
}
