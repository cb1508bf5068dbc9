package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"kern/lib/kerntest"
)

func TestExecIsConfinedAsTheWorkloadIs(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		const describe = `id; pwd; env | sort; ulimit -n; umask; grep -E '^(Cap|NoNew|Seccomp|Sig[BI])' /proc/self/status; for n in /proc/self/ns/*; do readlink $n; done; ls /proc/self/fd`
		for i, flags := range [][]string{{"--cap-drop", "CHOWN"}, {"-u", "nobody", "--net", "host"}, {"--security-opt", "no-new-privileges=false", "-u", "7", "--keep-id"}} {
			name := fmt.Sprint("box", i)
			l.serve(name, "("+describe+") >/tmp/own", append(flags, "-w", "/tmp", "-e", "A=b", "--ulimit", "nofile=99")...)
			l.exec(name, "("+describe+") >/tmp/entered; diff own entered").Prints()
		}
		l.Kern("exec", "box0", "mount", "-t", "tmpfs", "x", "/tmp").Exits(159).Says("forbidden")
	})
}

func TestExecFlagsAndExitCodes(t *testing.T) {
	l := user(t)
	l.serve("db", `echo 'late:x:500:501::/home/late:/bin/sh' >>/etc/passwd; printf '#!/absent\n' >/bin/orphan; echo true >/bin/bare; chmod +x /bin/orphan /bin/bare`)
	l.exec("db", "exit 9").Exits(9).Quietly()
	l.exec("db", "kill -9 $$").Exits(137)
	l.Kern("exec", "db", "/nope").Exits(127).Says("not found")
	l.Kern("exec", "db", "/bin").Exits(126).Says("permission denied")
	l.Kern("exec", "db", "orphan").Exits(127).Says("interpreter")
	l.Kern("exec", "db", "bare").Exits(126).Says("#! line")
	l.Kern("exec", "-u", "late", "db", "-e", "A=b", "-w", "/etc", "sh", "-c", "echo $(id -u):$(id -g) $HOME $A $PWD").Prints("500:501 /home/late b /etc")
	l.Kern("exec", "db", "echo", "-u", "x").Prints("-u x")
	l.Shell("echo piped | kern exec -i db cat; echo unread | kern exec db cat").Prints("piped")
	l.exec("db", "true", "-w", "/absent").Refuses("/absent")
	l.exec("db", "true", "-u", "ghost").Refuses("ghost")
	l.exec("db", "true", "-u", "99999").Refuses("no id 99999")
	l.Kern("exec", "db").Refuses("give a command")
	// What it leaves running lives on, and is not waited for.
	l.exec("db", "sleep 777 & echo left").Prints("left")
	l.exec("db", "until ps -o args | grep -x 'sleep 777'; do sleep 0.01; done").Exits(0)
	l.Shell("kern stop db; kern exec db true").Refuses("not running")
}

func TestExecOnATerminal(t *testing.T) {
	l := user(t)
	l.serve("t", "")
	l.StartOnTerminal(l.Command("bash", "-c", "for n in {1..50}; do kern exec -it t stty size; done | sort | uniq -c | xargs"), 33, 101).Finish().Prints("50 33 101")
	shell := l.StartOnTerminal(l.Command("kern", "exec", "t", "-it", "sh"), 33, 101).Await("# ")
	shell.Type("until [ \"$(stty size)\" = '40 90' ]; do sleep 0.01; done; echo re''sized\r").Resize(40, 90)
	shell.Await("resized").Type("exit 3\r").Finish().Exits(3)
}

func TestExecEndsWithItsLauncherOrItsBox(t *testing.T) {
	l := user(t)
	l.serve("db", "")
	start := func() *kerntest.Process {
		return l.Start(l.Command("kern", "exec", "db", "sh", "-c", "echo ready; exec sleep 1000")).Await("ready")
	}
	start().Signal(syscall.SIGTERM).Finish().Exits(143)
	killed := start()
	processes := kerntest.Descendants(killed.Process.Pid)
	killed.Signal(syscall.SIGKILL).Finish()
	kerntest.AwaitEnd(t, processes...)

	// A launcher that is stopped must not keep the box from ending.
	frozen := start().Signal(syscall.SIGSTOP)
	l.Kern("stop", "db").Exits(0)
	frozen.Signal(syscall.SIGCONT).Finish().Exits(137)
}

func TestExecShowsTheBoxNothingOfTheHost(t *testing.T) {
	l := user(t)
	l.serve("db", `printf '#!/proc/self/exe --help\n' >/bin/trick; chmod +x /bin/trick; mkdir /jail; cp /bin/busybox /jail`)
	if said := l.Kern("exec", "db", "trick"); said.Code == 0 || strings.Contains(said.Stdout+said.Stderr, "Usage") {
		t.Errorf("kern itself ran in the box: %+v", said)
	}
	l.exec("db", "rm /etc/passwd; ln -s "+l.WriteFile("passwd", "spy:x:5:5::/:/bin/sh\n", 0o644)+" /etc/passwd").Exits(0)
	l.exec("db", "true", "-u", "spy").Refuses(`"spy"`)
	l.exec("db", "rm /etc/passwd; mkfifo /etc/passwd").Exits(0)
	l.exec("db", "true", "-u", "spy").Refuses("not a regular file")

	l.detach("jailed", "mkdir /jail; cp /bin/busybox /jail; echo ready; exec chroot /jail /busybox sleep 1000")
	l.awaitLog("jailed", "ready")
	l.Shell("kern exec jailed ls /jail; kern pause jailed; kern cp jailed:/etc/hostname - | tar xO").Prints("busybox", "jailed", "jailed")
}
