package main

import (
	"syscall"
	"testing"

	"kern/lib/kerntest"
)

func host(t *testing.T) login {
	t.Parallel()
	return withoutImages(t, kerntest.User)
}

func TestRunIsAnOrdinaryCommand(t *testing.T) {
	l := host(t)
	l.Shell(`echo in | X=1 kern run --nice 3 sh -c 'cat; echo $X; pwd; nice; echo three >&3' 3>&1`).Prints("in", "1", l.Home, "3", "three").Quietly()
	l.Shell(`kern run -m 1g -- echo --memory vcpu:x; nohup kern run sh -c 'kill -HUP $$; echo alive'`).Prints("--memory vcpu:x", "alive")
	l.Kern("run", "--", "sh", "-c", "exit 9").Exits(9)
	l.Kern("run", "sh", "-c", "kill -USR1 $$").Exits(138)
	l.Kern("run", "sh", "-c", "kill -SYS $$").Exits(159).Quietly()
	l.Shell(`env -u PATH "$(command -v kern)" run echo found`).Prints("found")
	l.Kern("run", "nope").Exits(127).Says("not found")
	l.Kern("run", "/etc").Exits(126)
	l.Kern("run", "-m", "1g").Refuses("give a command")
	l.Start(l.Command("kern", "run", "sh", "-c", serving)).Await("ready").Signal(syscall.SIGTERM).Finish().Prints("ready", "bye")

	script := `stty -echo; trap 'echo interrupted' INT; sh -c 'echo ready; exec sleep 1000'; sleep 0.2; read -r line; echo "got $line"`
	typed := l.StartOnTerminal(l.Command("kern", "run", "sh", "-c", script), 24, 80).Await("ready")
	typed.Type("\x03").Await("interrupted").Type("x\n").Finish().Prints("ready", "interrupted", "got x")
}

func TestRunHoldsItsCaps(t *testing.T) {
	l := host(t)
	probe := l.probe()
	for _, way := range []string{"anonymous", "shared", "memfd"} {
		l.Kern("run", "-m", "64m", "sh", "-c", `(setsid "$0" "$1" 200 20000 &); sleep 20`, probe, way).Exits(137).Says("out of memory")
		l.Kern("run", "-m", "64m", probe, way, "48", "300").Prints("held")
	}
	l.Kern("run", "--pids-limit", "5", "sh", "-c", "for i in 1 2 3 4 5 6 7 8 9; do (true &); sleep 0.1; done; echo reaped").Prints("reaped")
	if result := l.Kern("run", "--pids-limit", "4", "sh", "-c", "for i in 1 2 3 4; do sleep 20 & done; wait"); result.Code == 137 {
		result.Says("--pids-limit")
	} else {
		result.Exits(2).Says("fork")
	}
}

func TestRunLeavesNothingRunning(t *testing.T) {
	l := host(t)
	l.Shell(`pid=$(kern run sh -c 'setsid sleep 1000 & echo $!'); ! kill -0 $pid`).Exits(0)
	run := l.Start(l.Command("kern", "run", "sh", "-c", "setsid sleep 1000 & echo ready; wait")).Await("ready")
	started := kerntest.Descendants(run.Process.Pid)
	run.Signal(syscall.SIGKILL)
	kerntest.AwaitEnd(t, started...)
}

func TestRunSparesWhatItDidNotStart(t *testing.T) {
	host(t).Shell(`(sh -c 'sleep 1; echo spared; :' & exec kern run --pids-limit 1 sleep 0.3) | cat`).Prints("spared").Quietly()
}

func TestRunWithLandlock(t *testing.T) {
	l := host(t)
	l.WriteFile("out/old", "", 0o644)
	l.WriteFile("precious", "kept\n", 0o644)
	l.Shell(`kern run --landlock-rw out -- sh -c 'echo made >out/f; rm out/old; echo >/dev/null; echo said >/dev/stdout
		echo lost >precious; rm precious; mkdir d' >log || true; cat log precious out/*; ls -I probe`).
		Prints("said", "kept", "made", "log", "out", "precious").Says("Permission denied")
	l.Kern("run", "--landlock-rw", "absent", "echo", "ran").Refuses("absent", "must exist").Shows()
}

// strace stands in for a kernel without it.
func TestLandlockIsRefusedWhereThereIsNone(t *testing.T) {
	host(t).Shell("strace -f -o /dev/null -e inject=landlock_create_ruleset:error=EOPNOTSUPP kern run --landlock-rw . echo ran").Refuses("no Landlock").Shows()
}
