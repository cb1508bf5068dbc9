package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"kern/lib/kerntest"
)

func TestADetachedBoxKeepsItsFilesUntilRemoved(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		id := l.serve("db", "echo run >>/count; echo warning >&2")
		l.Kern("ps", "--format", "{{.ID}} {{.Names}} {{.State}}").Prints(id + " db running")
		l.Kern("rm", "db").Refuses("is running", "--force")
		l.Kern("stop", "db").Prints("db")
		l.Kern("ps", "-q").Prints()
		l.Kern("wait", id[:6]).Prints("0")
		l.Shell("kern wait db >/dev/full").Refuses("no space")
		l.Kern("logs", "db").Prints("ready", "bye").Says("warning")
		l.Kern("rmi", "busybox").Refuses("in use by db")
		l.Kern("gc").Exits(0)

		l.Kern("start", "db").Prints("db")
		l.awaitLog("db", "bye\nready")
		l.Kern("start", "db").Prints("db")
		l.exec("db", "cat /count; mkdir /d; chmod 0 /d; chown 70 /d 2>/dev/null; true").Prints("run", "run")
		l.Kern("rm", "-f", "db", "absent").Prints("db")
		l.Shell("find .local/share/kern/{boxes,names} -mindepth 1").Prints()
		l.awaitNoScratch()
		l.Kern("rmi", "busybox").Exits(0)
	})
}

func TestDetachingFailsWithTheRealError(t *testing.T) {
	l := user(t)
	l.detach("job", "exit 3")
	l.Kern("wait", "job").Prints("3")
	for _, init := range []string{"--init=false", "--init"} {
		l.box("job", "-d", init, "-v", "/anonymous", "--", "nope").Exits(127).Says("nope", "not found")
		l.box("job", "-d", init, "--", "/bin").Exits(126).Says("permission denied")
		l.box("job", init, "--", "nope").Exits(127)
	}
	l.box("job", "-d", "--sysctl", "net.no.such=1", "--", "true").Refuses("net.no.such")
	l.Shell("kern ps -a --format '{{.Name}} {{.ExitCode}}'; kern volume ls -q").Prints("job 3")
}

func TestASupervisorOutlivesItsTerminalAndHoldsNothingOfTheCaller(t *testing.T) {
	l := user(t)
	cmd := l.Command("bash", "-c", "exec 7>lock; flock 7; kern box db --image busybox -d -- sleep 1000; echo started; sleep 1000")
	session := l.StartOnTerminal(cmd, 24, 80).Await("started")
	syscall.Kill(-session.Process.Pid, syscall.SIGHUP)
	session.Finish()
	l.Shell("flock -w 10 lock kern exec db echo alive").Prints("alive")
}

func TestNamesOfBoxes(t *testing.T) {
	l := user(t)
	old := l.serve("db", "")
	l.sh("true", "db").Refuses("running box " + old)
	l.sh("true", "--name", "db", "-d").Refuses("running box " + old)
	l.Kern("stop", "db").Exits(0)
	fresh := strings.TrimSpace(l.sh("echo new", "db", "-d").Exits(0).Says("is now " + old).Stdout)
	l.Kern("ps", "-a", "--format", "{{.ID}} {{.Name}}").Prints(fresh+" db", old+" "+old)
	l.Kern("logs", old).Prints("ready", "bye")
	l.Kern("rm", old).Exits(0)
	l.Shell("kern wait db; kern logs db").Prints("0", "new")
	l.Kern("logs", "../db").Refuses("no such box")
}

func TestNoNameHidesAnID(t *testing.T) {
	l := user(t)
	web := l.serve("web", "")
	impostor := l.detach(web, "exec sleep 1000")
	l.Kern("ps", "--format", "{{.ID}} {{.Name}}").Prints(impostor+" "+impostor, web+" web")
	l.Shell("kern stop --all; kern ps -q").Prints(impostor, "web")
	l.Kern("rm", web).Exits(0)
	l.Kern("ps", "-a", "--format", "{{.ID}} {{.Name}}").Prints(impostor + " " + web)
}

func TestAThrowawayBoxOnlyBorrowsAName(t *testing.T) {
	l := user(t)
	kept := l.serve("db", "")
	l.Kern("stop", "db").Exits(0)
	l.sh("true", "db").Exits(0).Says(kept + " until this one ends")
	kerntest.Equal(t, "db after a box in the foreground", l.inspect("db", "{{.ID}} {{.Name}}"), kept+" db")
	l.box("db", "-d", "--rm", "--", "nope").Exits(127)
	kerntest.Equal(t, "db after a failed start", l.inspect("db", "{{.ID}}"), kept)

	borrower := l.detach("db", "exec sleep 1000", "--rm")
	l.Kern("ps", "-a", "--format", "{{.ID}} {{.Name}}").Prints(borrower+" db", kept+" "+kept)
	l.sh("true", "db", "-d").Refuses("running box " + borrower)
	supervisor, keeper, workload := l.processes("db")
	syscall.Kill(supervisor, syscall.SIGSTOP) // so that neither can clear up
	syscall.Kill(keeper, syscall.SIGKILL)
	syscall.Kill(supervisor, syscall.SIGKILL)
	kerntest.AwaitEnd(t, supervisor, keeper, workload)
	l.awaitInspect("db", "{{.ID}}", kept)

	l.detach("db", "exec sleep 1000", "--rm")
	l.Shell(`kern rm "$1" >/dev/null; kern stop db; kern ps -aq; ls .local/share/kern/names`, kept).Prints("db")
}

func TestListingAsDockerScriptsDo(t *testing.T) {
	l := user(t)
	l.serve("old", "", "-l", "b=2", "-l", "a=<1>", "-v", "data:/v", "--tmpfs", "/t")
	l.detach("new", "true")
	l.Shell(`kern wait new; kern ps -l --format '{{.Names}}'; kern ps -qn 5 | wc -l`).Prints("0", "new", "2")
	l.Kern("ps", "--format", `{{.Labels}} {{json .Labels}} {{.Mounts}}`).Prints(`a=<1>,b=2 {"a":"<1>","b":"2"} data`)
	l.Kern("ps", "--format", `table {{.Names}}\t{{.Label "b"}}`).Prints("NAMES   B", "old     2")
	l.Shell(`kern ps --format '{{.CreatedAt}}, {{.RunningFor}}' | grep -c '^20.* ago$'`).Prints("1")
	l.Kern("ps", "--format", "{{.Size}}").Refuses("fields are ID, Name")
}

func TestOfRacingStartsOneWins(t *testing.T) {
	l := user(t)
	const race = `for n in 1 2 3 4 5 6; do ("$@" >/dev/null 2>&1 && echo won) & done; wait`
	for range 5 {
		l.Shell(race+"; kern rm -f db", strings.Fields("kern box db --image busybox -d -- sleep 1000")...).Prints("won", "db")
	}
	mixed := `for rm in --rm --rm=false --rm --rm=false; do (kern box db --image busybox -d $rm -- sleep 1000 >/dev/null 2>&1 && echo won) & done; wait`
	for range 5 {
		l.Shell(mixed+"; kern stop db").Prints("won", "db")
	}
	l.Shell("kern ps -aq | xargs -r kern rm").Exits(0)
	l.serve("db", "echo run >>/count")
	l.Kern("stop", "db").Exits(0)
	l.Shell(race+" | wc -l", "kern", "start", "db").Exits(0)
	l.awaitLog("db", "bye\nready")
	l.Shell("kern exec db cat /count; kern ps -aq | wc -l").Prints("run", "run", "1")
}

func TestAForegroundBoxIsListedAndManaged(t *testing.T) {
	l := user(t)
	box := l.Start(l.boxCommand(shell("trap 'exit 4' TERM; echo ready; sleep 1000 & wait", "front")...)).Await("ready")
	l.Shell("kern ps --json | jq -c '.[] | [.name, .state, .detached, .exit_code, .ports]'").Prints(`["front","running",false,null,[]]`)
	l.exec("front", "hostname").Prints("front")
	l.Kern("logs", "front").Refuses("foreground")
	waiter := l.Start(l.Command("kern", "wait", "front"))
	kerntest.Eventually(t, "kern wait is waiting", func() bool {
		return strings.Contains(readFile(t, "/proc/locks"), "->") && l.Shell(fmt.Sprint("ls -l /proc/", waiter.Process.Pid, "/fd | grep status")).Code == 0
	})
	l.Kern("stop", "front").Prints("front")
	box.Finish().Exits(4)
	waiter.Finish().Prints("4")
	l.Shell("kern ps -aq; ls .local/share/kern/names").Prints()
}

func TestRemoveOnExit(t *testing.T) {
	l := user(t)
	l.serve("once", "touch /f /v/f", "--rm", "-v", "/v")
	l.Shell("kern stop once; kern ps -aq; kern volume ls -q; ls .local/share/kern/names").Prints("once")
	l.awaitNoScratch()
}

func TestStopAndKill(t *testing.T) {
	l := user(t)
	code := func(name, want string) { t.Helper(); l.Kern("wait", name).Prints(want) }
	// With no limit on the wait, these would hang if kern waited for a signal that cannot arrive.
	l.box("deaf", "-d", "--stop-timeout", "-1", "--", "sleep", "1000").Exits(0)
	l.serve("polite", "trap 'exit 5' USR1", "--stop-signal", "usr1", "--stop-timeout", "-1")
	l.detach("slow", "trap 'sleep 0.3; exit 6' TERM; echo ready; sleep 1000 & wait")
	l.detach("stubborn", "trap 'echo no' TERM; echo ready; while :; do sleep 1000 & wait; done", "--stop-timeout", "1.5")
	l.Load("quitter", map[string]any{"StopSignal": "SIGUSR2"}, kerntest.Busybox(t))
	l.serve("image", "trap 'exit 7' USR2", "--image", "quitter")
	l.awaitLog("slow", "ready")
	l.awaitLog("stubborn", "ready")
	l.Shell("kern stop --all | sort | xargs").Prints("deaf image polite slow stubborn")
	l.Kern("wait", "deaf", "polite", "slow", "stubborn", "image").Prints("137", "5", "6", "137", "7")
	l.Kern("logs", "stubborn").Prints("ready", "no")
	l.Kern("stop", "--time", "1", "absent", "deaf").Refuses("no such box: absent")
	l.Kern("kill", "deaf").Refuses("not running")

	l.serve("web", "trap 'echo reloaded' HUP", "--restart", "always")
	l.Kern("kill", "-s", "HUP", "web").Prints("web")
	l.awaitLog("web", "reloaded")
	l.Kern("kill", "web").Prints("web")
	kerntest.Equal(t, "the state", l.inspect("web", "{{.State.Status}} {{.State.Fault}}"), "exited killed")
	code("web", "137")

	l.detach("timed", "sleep 1000", "--timeout", "0.1")
	code("timed", "137")
	kerntest.Equal(t, "the fault", l.inspect("timed", "{{.State.Fault}}"), "timeout")
}

func TestRestartPolicies(t *testing.T) {
	l := user(t)
	l.detach("limited", "echo run; exit 3", "--restart", "on-failure:2", "-u", "nobody")
	l.detach("third", "echo run >>/n; [ $(wc -l </n) = 3 ]", "--restart")
	l.Kern("wait", "limited", "third").Prints("3", "0")
	l.Kern("logs", "limited").Prints("run", "run", "run")
	kerntest.Equal(t, "the restarts", l.inspect("third", "{{.Name}} {{.State.Restarts}}"), "third 2")

	// The waits are 0.1, 0.2 and 0.4 s.
	l.detach("always", "echo run", "--restart", "always")
	l.awaitLog("always", "run\nrun\nrun\nrun")
	l.Shell(`kern stop always; kern logs -t always | cut -d' ' -f1 | date -f - +%s%3N | awk 'NR == 3 {t = $1} NR == 4 {print ($1 - t >= 400)}'`).Prints("always", "1")
	kerntest.Equal(t, "the state", l.inspect("always", "{{.State.Status}}"), "exited")
}

func TestRestartingLeaksNothing(t *testing.T) {
	l := user(t)
	l.serve("db", "", "--restart=always", "-i", "--init", "--health-cmd", "true", "--health-interval", "1h", "--rootfs", l.rootfs("root"), "--image", "")
	supervisor, _, _ := l.processes("db")
	held := func() string {
		return l.Shell(fmt.Sprint("ls /proc/", supervisor, "/fd | wc -l; pgrep -cP ", supervisor)).Exits(0).Stdout
	}
	before := held()
	for n := 1; n <= 3; n++ {
		_, _, workload := l.processes("db")
		syscall.Kill(workload, syscall.SIGKILL)
		l.awaitInspect("db", "{{.State.Status}} {{.State.Restarts}}", fmt.Sprint("running ", n))
	}
	kerntest.Equal(t, "the descriptors and children", held(), before)
}

func TestAnIdleSupervisorLetsGoOfItsCode(t *testing.T) {
	l := user(t)
	l.serve("db", "")
	supervisor, _, _ := l.processes("db")
	executable, err := os.Stat(fmt.Sprint("/proc/", supervisor, "/exe"))
	if err != nil {
		t.Fatal(err)
	}
	kerntest.Eventually(t, "under half of kern-init is mapped", func() bool {
		var kib int64
		_, rest, _ := strings.Cut(readFile(t, fmt.Sprint("/proc/", supervisor, "/status")), "RssFile:")
		_, err := fmt.Sscan(rest, &kib)
		return err == nil && kib<<10 < executable.Size()/2
	})
	l.Shell("kern stop db; kern wait db; kern logs db").Prints("db", "0", "ready", "bye")
}

func TestStartingAtBoot(t *testing.T) {
	l := user(t)
	l.serve("always", "echo replaced", "--restart", "always")
	l.Kern("stop", "always").Exits(0)
	for name, policy := range map[string]string{"always": "always", "stopped": "unless-stopped", "down": "unless-stopped", "plain": "no"} {
		l.serve(name, "", "--restart", policy)
	}
	l.Kern("stop", "always", "stopped").Exits(0)
	// A host that shuts down sends TERM to every process.
	for _, name := range []string{"down", "plain"} {
		supervisor, _, _ := l.processes(name)
		syscall.Kill(supervisor, syscall.SIGTERM)
		l.Kern("wait", name).Prints("0")
	}
	l.Shell("kern start --boot | sort").Prints("always", "down")
}

func TestHealth(t *testing.T) {
	l := user(t)
	const health = "{{.State.Health.Status}}"
	l.serve("web", "", "-u", "nobody", "--health-cmd", "id -u; grep Seccomp: /proc/self/status; test -e /tmp/ok", "--health-interval", "20ms", "--health-retries", "2")
	l.awaitInspect("web", health, "unhealthy")
	l.Shell(`kern ps --json | jq '.[] | select(.health == "unhealthy") | .name'; kern ps | grep -c 'Up .* unhealthy'`).Prints(`"web"`, "1")
	kerntest.Equal(t, "the probe's output", l.inspect("web", "{{.State.Health.Output}}"), "65534\nSeccomp:\t2")
	l.exec("web", "touch /tmp/ok").Exits(0)
	l.awaitInspect("web", health, "healthy")

	l.serve("hung", "", "--init", "--health-cmd", "sleep 4444; true", "--health-interval", "0.01", "--health-timeout", "0.05", "--health-retries", "4")
	l.awaitInspect("hung", health+" {{.State.Health.Output}}", "unhealthy the probe took longer than 50ms")
	l.exec("hung", "[ $(ps -o args | grep -cx 'sleep 4444') -le 1 ]").Exits(0).Quietly()

	l.serve("warming", "", "--health-cmd", "echo >>/probes; test -e /ok", "--health-retries", "1", "--health-start-period", "1h", "--health-start-interval", "10ms")
	l.exec("warming", "until [ $(cat /probes 2>/dev/null | wc -l) -ge 3 ]; do sleep 0.01; done").Exits(0)
	kerntest.Equal(t, "the health in the start period", l.inspect("warming", health), "starting")
	l.exec("warming", "touch /ok").Exits(0)
	l.awaitInspect("warming", health, "healthy")

	l.Load("checked", map[string]any{"Healthcheck": map[string]any{"Test": []string{"CMD", "nope"}, "Interval": 1e7}}, kerntest.Busybox(t))
	l.serve("image", "", "--image", "checked")
	l.serve("unchecked", "", "--image", "checked", "--no-healthcheck")
	l.awaitInspect("image", health+" {{.State.Health.Output}}", "unhealthy cannot execute nope: not found in the box")
	l.Kern("ps", "--filter", "health=none", "--format", "{{.Name}}").Prints("unchecked")
}

func TestInit(t *testing.T) {
	l := user(t)
	l.box("db", "-d", "--init", "-e", "GOGC=off", "-e", "A=b", "--", "sleep", "100").Exits(0)
	for range 20 {
		l.exec("db", "sleep 0.1 &").Exits(0)
	}
	l.exec("db", `while ps -o stat,args | grep -E '^Z|sleep 0[.]1$' >/dev/null; do usleep 50000; done
		tr '\0' '\n' </proc/$(pidof sleep)/environ | tail -2; grep -c ' /dev/init .* ro,' /proc/mounts`).Prints("GOGC=off", "A=b", "1")
	l.Shell("kern stop db; kern wait db").Prints("db", "143")
	l.sh("ls /proc/$$/fd; true", "--init").Prints("0", "1", "2")
	l.sh("exit 9", "--init").Exits(9)
	l.StartOnTerminal(l.boxCommand(shell("echo ready; exec sleep 100", "--init", "-it")...), 24, 80).Await("ready").Type("\x03").Finish().Exits(130)
}

func TestSecrets(t *testing.T) {
	l := user(t)
	l.WriteFile("password", "hunter2\n", 0o600)
	l.Shell(`kern box --image busybox --read-only -u nobody --secret password --secret <(echo piped):token -- sh -c 'cd /run/secrets; cat password token; stat -fc %T .'`).
		Prints("hunter2", "piped", "tmpfs")
	l.serve("db", "", "--secret", "./password:pw")
	l.exec("db", "cat /run/secrets/pw; ! touch /run/secrets/x").Prints("hunter2").Says("Read-only")
	l.Shell("grep -rs hunter2 .local/share/kern && exit 1; ! kern inspect db | grep hunter2").Prints()
	l.Shell("kern stop db; echo rotated >password; kern start db; kern exec db cat /run/secrets/pw").Prints("db", "db", "rotated")
	l.Shell("kern stop db; rm password; kern start db").Refuses("secret pw", "no such file")
	l.Shell("head -c 2000000 /dev/zero >big; kern box --image busybox --secret big").Refuses("1 MiB")
}
