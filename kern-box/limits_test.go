package main

import (
	"testing"

	"kern/lib/kerntest"
)

// The tests here hold whatever enforces the limits, and also run in the guest, which has cgroups.

func TestMemoryCapSeesEveryKindOfMemory(t *testing.T) {
	l := user(t)
	flags := append(l.withProbe(), "--memory", "64m", "--tmpfs", "/t")
	for _, script := range []string{
		"/probe anonymous 200 20000", "/probe huge 200 20000", "/probe shared 200 20000", "/probe memfd 200 20000", "/probe segment 200 20000",
		"/probe forks 200 20000", "su nobody -s /probe -- memfd 200 20000",
		"for i in 1 2 3 4; do /probe anonymous 30 20000 & done; wait",
		`for i in $(seq 20); do (x=$(head -c 5m /dev/zero | tr '\0' x); sleep 20; :) & done; wait`,
		"fallocate -l 200m /t/f; sleep 20",
		"fallocate -l 40m /dev/shm/f; fallocate -l 40m /dev/f; sleep 20",
	} {
		cmd := l.boxCommand(shell(script+"; echo survived", flags...)...)
		status := l.withStatus(cmd)
		l.Run(cmd).Exits(137).Says("out of memory")
		kerntest.Equal(t, "the fault of "+script, *status().Fault, "oom")
	}
}

func TestMemoryCapCountsNothingTwice(t *testing.T) {
	l := user(t)
	flags := append(l.withProbe(), "--memory", "64m")
	for _, script := range []string{
		"/probe memfd 48 1200", "/probe segment 48 1200", "/probe spawn 44 100",
		`x=$(head -c 8m /dev/zero | tr '\0' x); for i in $(seq 12); do (sleep 1.2; :) & done; wait`,
		"dd if=/dev/zero of=/file bs=1M count=100; cat /file >/dev/null",
	} {
		l.sh(script, flags...).Exits(0)
	}
}

func TestOutOfMemoryEndsADetachedBoxWhole(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.serve("db", "", append(l.withProbe(), "-m", "48M")...)
		l.Kern("exec", "db", "/probe", "anonymous", "200", "20000").Exits(137)
		l.Kern("wait", "db").Prints("137")
		kerntest.Equal(t, "the fault", l.inspect("db", "{{.State.Fault}}"), "oom")

		l.detach("probed", "sleep 1000", append(l.withProbe(), "-m", "48M", "--health-cmd", "/probe anonymous 200 20000", "--health-interval", "10ms")...)
		l.awaitInspect("probed", "{{.State.Fault}}", "oom")
	})
}

func TestTaskCap(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.sh("for i in 1 2 3 4; do sleep 0.3 & done; wait; echo five", "--pids-limit", "5").Prints("five")
		// The kernel refuses the sixth, or else the supervisor kills the box.
		result := l.sh("for i in 1 2 3 4 5; do sleep 20 & done; wait; echo six", "--pids-limit", "5")
		if result.Code == 137 && l.UID == 0 {
			result.Says("--pids-limit")
		} else {
			result.Exits(2).Says("can't fork")
		}
		l.detach("full", "sleep 1000 & sleep 1000 & echo ready; wait", "--pids-limit", "3")
		l.awaitLog("full", "ready")
		l.Kern("exec", "full", "true").Refuses("--pids-limit")
		kerntest.Equal(t, "the state", l.inspect("full", "{{.State.Status}}"), "running")
	})
}

func TestDefaultLimits(t *testing.T) {
	l := user(t)
	const limits = "{{.Config.Limits.Tasks}} {{.Config.Limits.Memory}}"
	l.serve("plain", "")
	l.serve("wary", "", "--security-profile", "untrusted")
	l.serve("roomy", "", "--security-profile", "untrusted", "--memory=1g", "--pids-limit=-1")
	l.Kern("inspect", "-f", limits, "plain", "wary", "roomy").Prints("2048 0", "512 536870912", "0 1073741824")
}

func TestThreadLimitsReachEveryProcess(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		const show = "awk '/Cpus_allowed_list/ {print $2}' /proc/self/status; cut -d' ' -f19 /proc/self/stat"
		l.sh(show, "--cpuset-cpus", "1", "--nice", "7").Prints("1", "7")
		l.serve("db", "", "--cpuset-cpus", "1", "--nice", "7", "-u", "nobody")
		l.exec("db", show).Prints("1", "7")
		l.Kern("update", "--cpuset-cpus", "0", "--nice", "9", "db").Prints("db")
		l.exec("db", show+"; grep -c 'Cpus_allowed_list:.0$' /proc/1/status; cut -d' ' -f19 /proc/1/stat").Prints("0", "9", "1", "9")
		l.Kern("update", "--cpuset-cpus=", "db").Prints("db")
		l.exec("db", "grep -c 'Cpus_allowed_list:.0-' /proc/1/status").Prints("1")
		if eager := l.sh(show, "--nice=-5", "--cpuset-cpus=0"); l.UID == 0 {
			eager.Prints("0", "-5")
		} else {
			eager.Refuses("--nice -5", "only root")
		}
	})
}

func TestUpdate(t *testing.T) {
	l := user(t)
	probe := l.withProbe()
	l.serve("db", "/probe anonymous 40 1000000 &", probe...)
	l.awaitLog("db", "held")
	l.Kern("update", "--memory", "16m", "db").Refuses("would kill it")
	l.Kern("update", "--pids-limit", "2", "db").Refuses("tasks")
	l.Kern("update", "--memory", "64m", "--pids-limit", "100", "db").Prints("db").Quietly()
	l.Kern("update", "--memory", "160m", "db").Prints("db")
	l.Kern("exec", "db", "/probe", "anonymous", "70", "300").Prints("held")
	l.Kern("exec", "db", "/probe", "anonymous", "200", "20000").Exits(137)
	l.Kern("wait", "db").Prints("137")

	l.Kern("update", "--memory", "0", "db").Prints("db")
	l.Kern("start", "db").Prints("db")
	l.Kern("exec", "db", "/probe", "anonymous", "200", "300").Prints("held")
	kerntest.Equal(t, "the cap on tasks", l.inspect("db", "{{.Config.Limits.Tasks}}"), "100")

	job := l.Start(l.boxCommand(shell("echo ready; sleep 1000", append(probe, "job")...)...)).Await("ready")
	l.Kern("update", "-m", "32m", "job").Prints("job")
	l.Kern("exec", "job", "/probe", "anonymous", "200", "20000").Exits(137)
	job.Finish().Exits(137).Says("out of memory")
	l.awaitNoScratch()
}

func TestBadLimitsAreRefused(t *testing.T) {
	l := user(t)
	for flag, cause := range map[string]string{
		"--memory=512": "the least is 6m", "--memory=lots": "512m", "--cpus=-1": "cores", "--cpuset-cpus=3-1": "0-2,5",
		"--cpuset-cpus=1000": "may use only", "--pids-limit=1.5": "whole number", "--io-weight=0": "1 to 10000", "--nice=20": "-20 to 19",
		"--memory-swap-max=1g": "add --memory", "--landlock-rw=tmp": "absolute", "--landlock-rw=/absent": "must exist",
	} {
		l.box(flag, "--", "true").Refuses(cause)
	}
	l.box("--init", "--pids-limit=3", "--", "true").Refuses("no room beside --init")
	l.detach("stopped", "true")
	l.Kern("wait", "stopped").Prints("0")
	l.Kern("update", "--cpuset-cpus=1000", "stopped").Refuses("may use only")
	l.Kern("update", "--nice=-5", "stopped").Refuses("only root")
	l.Kern("start", "stopped").Prints("stopped")
	l.Kern("update", "db").Refuses("name a limit")
	l.Kern("update", "-m", "1g", "absent").Refuses("no such box")
}

func TestLandlockInABox(t *testing.T) {
	l := user(t)
	l.WriteFile("w/kept", "", 0o644)
	l.serve("db", "echo a >/tmp/a; echo b >/w/kept; echo >/dev/null; touch /w/new; rm /bin/vi; echo >>/etc/group; mkdir /d",
		"-v", "./w:/w", "--landlock-rw", "/tmp", "--landlock-rw", "/w/kept")
	l.exec("db", "touch /by-exec; touch /tmp/b; cat /tmp/a /w/*; ls /w /bin/vi; wc -l </etc/group; ! ls /d /by-exec").
		Prints("a", "b", "/bin/vi", "", "/w:", "kept", "2").Says("Permission denied")
}
