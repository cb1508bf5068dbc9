package main

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func TestEveryNamespaceIsTheBoxOwn(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		for _, kind := range []string{"user", "pid", "mnt", "net", "uts", "ipc", "cgroup"} {
			host, _ := os.Readlink("/proc/self/ns/" + kind)
			if inside := l.box("--", "readlink", "/proc/self/ns/"+kind).Exits(0).Stdout; !strings.HasPrefix(inside, kind+":") || inside == host+"\n" {
				t.Errorf("the box is in %q and the host in %q", inside, host)
			}
		}
		l.sh("echo $$ /proc/[0-9]*; ip -o link show up | cut -d' ' -f2; ip route | wc -l").Prints("1 /proc/1", "lo:", "0")
		l.sh(`awk '$5 == "/" {print $(NF-2)}' /proc/self/mountinfo; ls /../..`).Prints("overlay", "bin", "dev", "etc", "proc", "root", "sys", "tmp")
	})
}

func TestOnlyHarmlessDevices(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.sh("echo /dev/* /dev/pts/*; echo >/dev/null; head -c3 /dev/urandom | wc -c; touch /dev/shm/f").Prints(
			"/dev/fd /dev/full /dev/mqueue /dev/null /dev/ptmx /dev/pts /dev/random /dev/shm /dev/stderr /dev/stdin /dev/stdout /dev/tty /dev/urandom /dev/zero /dev/pts/ptmx", "3")
		l.sh("mknod /tmp/null c 1 3").Exits(1).Says("not permitted")
		// The mode is the one that it has, so a box that managed this would do no harm.
		l.sh("chmod 666 /dev/null").Exits(1)
		l.sh("head -c1 /host/zero", "-v", "/dev:/host").Exits(1).Says("Permission denied")
		l.sh("true", "-v", "/dev/ptmx:/x").Refuses("device")
		l.sh("cat /etc/passwd", "-v", "/dev/null:/etc/passwd").Prints()
	})
}

func TestNoDescriptorIsInherited(t *testing.T) {
	l := user(t)
	l.Shell(`kern box --image busybox --status-fd 8 -- sh -c 'ls /proc/1/fd; true' 7</ 8>status 200</`).Prints("0", "1", "2")
	for fd := 3; fd < 48; fd++ {
		path := "/proc/self/fd/" + strconv.Itoa(fd)
		l.box("--", path+"/../../../../../../bin/busybox", "true").Exits(127)
		l.Shell(`kern box --image busybox -w "$1/made" -- true 7<.`, path).Exits(125)
	}
	l.awaitNoScratch()
	l.Shell("find . -name made").Prints()
	// The caller's stdin is a file that it meant only to be read.
	l.Shell(`echo mine >file; kern box --image busybox -i -- sh -c 'echo theirs >/dev/stdin; chmod 0 /dev/stdin' <file; cat file`).Prints("mine")
}

func TestAnImageCannotRunKernItself(t *testing.T) {
	l := user(t)
	l.Load("trick", nil, kerntest.Layer{kerntest.Symlink("link", "/proc/self/exe"), kerntest.Regular("script", "#!/proc/self/exe --help\n", 0o755)})
	l.box("--image", "trick", "--", "/link", "--help").Exits(126).Says("kern itself")
	l.box("--image", "trick", "--", "/script").Exits(126).Says("kern itself")
}

func TestCapabilities(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		has := func(effective, bounding uint64, flags ...string) {
			t.Helper()
			l.sh("grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/1/status | cut -f2 | xargs", flags...).
				Prints(fmt.Sprintf("%016x %016x %016[2]x %016x %016[1]x 1 2", 0, effective, bounding))
		}
		const docker = 0xa80425fb
		has(docker, docker)
		has(0, docker, "-u", "nobody")
		has(0, 0, "--cap-drop", "ALL")
		has(1<<10, 1<<10, "--cap-add", "net_bind_service", "--cap-drop", "all")
		has(docker&^1|1<<12, docker&^1|1<<12, "--cap-drop", "CAP_CHOWN", "--cap-add", "NET_ADMIN")
		has(0, 0, "--security-profile", "untrusted")
		l.sh("grep -E 'NoNewPrivs|Seccomp:' /proc/1/status", "-u", "nobody", "--security-opt", "no-new-privileges=false").Prints("NoNewPrivs:\t0", "Seccomp:\t2")
	})
}

func TestUntrustedCannotBeUndone(t *testing.T) {
	l := user(t)
	l.sh("touch /f", "--security-profile", "untrusted").Exits(1).Says("Read-only")
	for _, flag := range []string{"--cap-add=CHOWN", "--privileged", "--read-only=false", "--security-opt=no-new-privileges=false", "--net=host"} {
		l.sh("true", flag, "--security-profile", "untrusted").Refuses("would undo")
	}
	l.Shell("KERN_SECCOMP=denylist kern box --image busybox --security-profile untrusted").Refuses("would undo")
}

func TestAnyUserMayPingAndBindLowPorts(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		probe := l.withProbe()
		for _, who := range [][]string{{"--cap-drop=ALL"}, {"-u", "nobody"}, {"-u", "7:7", "--keep-id"}, {"-u", "100000:100000"}} {
			l.sh("/probe ping; /probe bind 80", append(who, probe...)...).Prints("<nil>", "<nil>")
		}
	})
}

func TestTheHostNetworkIsReachedOnlyWhenAsked(t *testing.T) {
	l := user(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprintln(conn, "the host")
			conn.Close()
		}
	}()
	dial := "nc " + strings.Replace(listener.Addr().String(), ":", " ", 1)
	l.sh(dial).Exits(1).Says("refused")
	l.sh(dial, "--network", "host").Prints("the host")
	kerntest.Equal(t, "resolv.conf", l.sh("cat /etc/resolv.conf", "--net", "host").Stdout, readFile(t, "/etc/resolv.conf"))
}

func TestPrivilegedPermitsANestedBox(t *testing.T) {
	l := user(t)
	nested := []string{"-v", kerntest.Bin + ":/kern:ro", "-v", l.rootfs("root") + ":/inner", "--",
		"/kern/kern-box", "--rootfs", "/inner", "--", "sh", "-c", "echo nested >/f; cat /f"}
	l.box(nested...).Exits(128 + 31)
	l.box(append([]string{"--privileged"}, nested...)...).Prints("nested")
	l.sh("grep CapEff /proc/1/status; ls /dev | wc -l; /probe call "+ptraceCall+"; echo $?", append(l.withProbe(), "--privileged")...).
		Prints("CapEff:\t00000000a80425fb", "14", "159")
	l.awaitNoScratch()
	as(t, kerntest.Root).sh("true", "--privileged").Refuses("refused for root")
}

func TestTheHostImageHasProgramsAndNoSecrets(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.Shell(`kern box --image host -- bash -c 'echo | awk "{print 1 + 1}"; whoami; touch /tmp/f /f; grep -c . /etc/os-release >/dev/null'`).Prints("2", "root").Quietly()
		l.sh("touch /usr/f", "--image", "host").Exits(1).Says("Read-only")
		l.sh("find /home /root /run /var /tmp /usr/local/etc -mindepth 1 -not -path /var/tmp; ls -d /etc/shadow /etc/ssh /etc/ssl/private /etc/machine-id /opt; wc -l </etc/passwd",
			"--image", "host").Prints("2")
	})
}
