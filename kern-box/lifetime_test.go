package main

import (
	"strings"
	"syscall"
	"testing"

	"kern/lib/kerntest"
	"kern/lib/sandbox"
)

func TestABoxDiesWithItsLauncher(t *testing.T) {
	l := user(t)
	probe := l.withProbe()
	for victim, kill := range map[string]func(launcher int){
		"the launcher": func(launcher int) { syscall.Kill(launcher, syscall.SIGKILL) },
		"its group":    func(launcher int) { syscall.Kill(-launcher, syscall.SIGKILL) },
	} {
		box := l.Start(l.boxCommand(append(probe, "--", "/probe", "daemonize", "70")...)).Await("<nil>\nready")
		processes := kerntest.Descendants(box.Process.Pid)
		kerntest.Equal(t, "the number of processes below "+victim, len(processes), 3)
		kill(box.Process.Pid)
		box.Finish()
		kerntest.AwaitEnd(t, processes...)
		l.awaitNoScratch()
	}
}

func TestABoxDiesWithItsKeeperAndIsSweptLater(t *testing.T) {
	l := user(t)
	bystander := l.Start(l.boxCommand(shell("echo mine >/f; trap 'cat /f; exit 0' TERM; echo ready; sleep 100 & wait")...)).Await("ready")
	box := l.Start(l.boxCommand(shell("touch /f; echo ready; sleep 100; true")...)).Await("ready")
	processes := kerntest.Descendants(box.Process.Pid)
	syscall.Kill(processes[0], syscall.SIGKILL)
	box.Finish().Exits(137)
	kerntest.AwaitEnd(t, processes...)

	l.sh("touch /f").Exits(0)
	kerntest.Eventually(t, "only the bystander has a writable layer", func() bool {
		return l.Shell("ls .local/share/kern/scratch | wc -l").Stdout == "1\n"
	})
	bystander.Signal(syscall.SIGTERM).Finish().Prints("ready", "mine")
	l.awaitNoScratch()
}

func TestALauncherKilledAtAnyMomentLeavesNothing(t *testing.T) {
	l := user(t)
	l.Shell(`for n in $(seq 101 2 299); do timeout -s KILL "0.0${n#?}" kern box --image busybox -- sleep 4321 || true; done 2>/dev/null`).Exits(0)
	l.awaitNoScratch()
	l.Shell("! pgrep -xf 'sleep 4321'").Exits(0)
}

func TestBackgroundProcessesEndWithTheWorkload(t *testing.T) {
	l := user(t)
	l.Shell(`kern box --image busybox -- sh -c 'setsid sleep 5432 & sleep 0.1' | cat; ! pgrep -xf 'sleep 5432'`).Exits(0)
}

func TestSignalsReachTheWorkload(t *testing.T) {
	l := user(t)
	for name, signal := range map[string]syscall.Signal{"HUP": 1, "INT": 2, "QUIT": 3, "USR1": 10, "USR2": 12, "TERM": 15} {
		l.Start(l.boxCommand(shell("trap 'echo caught; exit 3' " + name + "; echo ready; sleep 100 & wait")...)).
			Await("ready").Signal(signal).Await("caught").Finish().Exits(3)
		// The kernel drops what PID 1 does not handle, yet the box must end as any program would.
		l.Start(l.boxCommand("-i", "--", "awk", `BEGIN { print "ready"; fflush(); while (1) ; }`)).
			Await("ready").Signal(signal).Finish().Exits(128 + int(signal))
	}
	// Ctrl-C must also reach the child that a script is waiting for.
	l.Start(l.boxCommand(shell(`trap : INT; sh -c 'echo ready; exec sleep 100'; echo next`)...)).Await("ready").Signal(syscall.SIGINT).Finish().Prints("ready", "next")
}

func TestOutputIsWhole(t *testing.T) {
	l := user(t)
	l.Shell(`kern box --image busybox -- sh -c 'head -c 3000000 /dev/zero; echo apart >&2' 2>err | (sleep 0.3; wc -c); cat err`).Prints("3000000", "apart")
	l.Shell(`kern box --image busybox -t -- seq 50000 | (sleep 0.3; tail -1)`).Prints("50000\r")
	l.Shell(`kern box --image busybox -- sh -c 'for i in 1 2 3; do echo out; echo err >&2; done' 2>&1 | xargs`).Prints("out err out err out err")
	l.sh("echo a >/dev/stdout; echo b >/dev/stderr", "-u", "nobody").Prints("a").Says("b")
	l.Shell(`kern box --image busybox -- echo lost >/dev/full`).Refuses("incomplete", "no space")
	l.Shell(`kern box --image busybox -- sh -c 'while :; do echo y; done' 2>/dev/null | head -1`).Exits(141)
}

func TestInput(t *testing.T) {
	l := user(t)
	l.Shell(`head -c 3000000 /dev/urandom >in; kern box --image busybox -i -u nobody -- cat /dev/stdin <in | cmp - in`).Exits(0)
	l.Shell(`echo unread | { kern box --image busybox -- cat; echo then; cat; }`).Prints("then", "unread")
	l.Shell(`kern box --image busybox -i -- head -1 < <(yes)`).Prints("y")
}

func TestStatus(t *testing.T) {
	l := user(t)
	probe := l.withProbe()
	status := func(code int, fault sandbox.Fault, args ...string) statusRecord {
		t.Helper()
		cmd := l.boxCommand(append(probe, args...)...)
		read := l.withStatus(cmd)
		l.Run(cmd).Exits(code)
		record := read()
		kerntest.Equal(t, "exit_code", record.ExitCode, code)
		if got := record.Fault; (got == nil) != (fault == "") || got != nil && *got != fault {
			t.Errorf("%q: the fault is %v, want %q", args, got, fault)
		}
		return record
	}
	if r := status(7, "", shell("/probe touch 80; sleep 0.2; exit 7")...); r.WallMS < 200 || r.CPUMS <= 0 || r.PeakMemoryBytes < 80<<20 || r.Error != "" {
		t.Errorf("the record is %+v", r)
	}
	if r := status(137, "timeout", shell("sh -c 'while :; do :; done'; true", "--timeout", "1")...); r.WallMS < 1000 || r.CPUMS < 50 {
		t.Errorf("the record of a child that spun is %+v", r)
	}
	status(0, "", "--timeout", "1m", "--", "true")
	status(159, "escape_blocked", "--", "mount", "-t", "tmpfs", "x", "/tmp")
	status(137, "killed", shell("while :; do :; done", "--ulimit", "cpu=1")...)
	status(159, "", shell(`echo '{"fault":"oom"}' >&3; kill -SYS $$; exit 159`)...)
	status(137, "", shell("exit 137")...)
	for code, args := range map[int][]string{127: {"--", "nope"}, 125: {"-u", "nope"}} {
		if r := status(code, "", args...); !strings.Contains(r.Error, "nope") {
			t.Errorf("the error is %q", r.Error)
		}
	}
}

func TestManyBoxesAtOnceFromAFreshState(t *testing.T) {
	t.Parallel()
	l := withoutImages(t, kerntest.User)
	l.Shell(`seq 40 | xargs -P 40 -I N kern box --image host -- sh -c 'echo N >/f; cat /f' | sort -u | wc -l`).Prints("40").Quietly()
	l.awaitNoScratch()
}
