package main

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"kern/lib/kerntest"
)

func TestLogs(t *testing.T) {
	l := user(t)
	l.serve("web", `trap 'echo three; printf fo; sleep 0.05; echo ur; echo five >&2' USR1; echo one; echo two`)
	l.Kern("logs", "--tail", "2", "web").Prints("two", "ready")
	l.Kern("logs", "-n", "0", "web").Prints()
	l.Kern("logs", "-n", "99", "web").Prints("one", "two", "ready")
	between := time.Now().Format(time.RFC3339Nano)

	follower := l.Start(l.Command("kern", "logs", "-f", "-n1", "web")).Await("ready")
	l.Kern("kill", "-s", "USR1", "web").Exits(0)
	follower.Await("four")
	l.Kern("stop", "web").Exits(0)
	follower.Finish().Prints("ready", "three", "four", "bye").Says("five")

	l.Kern("logs", "--since", between, "web").Prints("three", "four", "bye")
	l.Kern("logs", "--until", between, "--since", "1h", "web").Prints("one", "two", "ready")
	l.Kern("logs", "--since", "-1h", "web").Prints()
	l.Shell(`kern logs -t --since "$1" web | sed -E 's/^20..-..-..T..:..:..\.[0-9]{9}Z /T /'`, between).Prints("T three", "T four", "T bye")
	l.Shell(`kern logs --json -n 3 web | jq -c '[.stream, .text]' | sort`).Prints(`["stderr","five\n"]`, `["stdout","bye\n"]`, `["stdout","four\n"]`)
	l.Kern("logs", "--since", "yesterday", "web").Refuses("10m")
	l.Kern("logs", "--tail", "some", "web").Refuses("number of lines")
}

func TestLogsAreExactAndRotated(t *testing.T) {
	l := user(t)
	l.Shell(`head -c 5000000 /dev/urandom >data; kern box raw --image busybox -d -v ./data:/data -- cat /data >/dev/null; kern logs -f raw | cmp - data`).Exits(0)

	l.detach("long", "for n in $(seq 0 199); do seq ${n}001 ${n}999; usleep 500; done", "--log-opt", "max-size=64k", "--log-opt", "max-file=3")
	l.Shell(`kern wait long; ls .local/share/kern/boxes/$(kern inspect -f '{{.ID}}' long)/logs/*.log | wc -l
		kern logs long >kept; kern logs --tail 12000 long | cmp - <(tail -n 12000 kept); tail -1 kept; [ $(wc -c <kept) -lt 500000 ]`).Prints("0", "3", "199999")
}

func TestTheLogOfATerminal(t *testing.T) {
	l := user(t)
	l.detach("tty", "seq 20000; tty >&2", "-t")
	l.Shell("kern wait tty; kern logs tty | wc -l; kern logs -n 2 tty").Prints("0", "20001", "20000\r", "/dev/pts/0\r")
}

func TestAttach(t *testing.T) {
	l := user(t)
	l.detach("piped", `echo before; while read line; do echo "got $line"; [ "$line" != last ] || exit 8; done`, "-i")
	l.awaitLog("piped", "before")
	first := l.Command("kern", "attach", "--sig-proxy=false", "piped")
	first.Stdin = strings.NewReader("first\n")
	l.Start(first).Await("got first").Signal(syscall.SIGINT).Finish().Exits(130)
	l.Shell("echo last | kern attach piped || echo $?").Prints("got last", "8")
	l.Kern("attach", "piped").Refuses("not running")

	l.box("dev", "-dit", "--", "sh").Exits(0)
	session := l.StartOnTerminal(l.Command("kern", "attach", "dev"), 33, 101)
	kerntest.Eventually(t, "the terminal is resized", func() bool { return l.exec("dev", "stty size </dev/console").Stdout == "33 101\n" })
	session.Type("A=kept; echo $((6 * 7))\r").Await("42").Type("\x10\x11").Finish().Exits(0)
	l.StartOnTerminal(l.Command("kern", "attach", "dev"), 24, 80).Type("echo $A; exit 3\n").Await("kept").Finish().Exits(3)
}

func TestAttachCanAlwaysBeLeft(t *testing.T) {
	l := user(t)
	l.detach("again", "read line; echo $line; exit 4", "-i", "--restart", "always")
	l.Shell("echo once | kern attach again || echo $?").Prints("once", "4")

	l.detach("deaf", "n=0; trap 'echo ignored $((n += 1))' INT; while :; do echo tick; sleep 0.02; done")
	attached := l.Start(l.Command("kern", "attach", "deaf")).Await("tick")
	attached.Signal(syscall.SIGINT).Await("ignored 1").Signal(syscall.SIGINT).Await("ignored 2").Signal(syscall.SIGINT).Finish().Exits(130)
	l.Shell("kern pause deaf; kern attach deaf").Refuses("paused")
}

func TestEvents(t *testing.T) {
	l := user(t)
	l.sh("exit 2", "early").Exits(2)
	follower := l.Start(l.Command("kern", "events", "--since", "1h", "--filter", "name=db"))
	l.serve("db", "", "-l", "tier=data", "--health-cmd", "true", "--health-interval", "10ms")
	follower.Await("health=healthy")
	l.Shell("kern pause db; kern unpause db; kern stop db; kern rm db").Exits(0)
	follower.Await("destroy").Signal(syscall.SIGTERM).Finish()
	l.Shell(`kern events --until 0s --json --filter label=tier=data | jq -r .action | xargs`).Prints("start health_status pause unpause kill die destroy")
	l.Shell(`kern events --until 0s --filter event=die | cut -d' ' -f2,3,6`).Prints("die early exit_code=2", "die db exit_code=0")
	l.Shell(`show() { kern events --until 0s -f event=start --format '{{.Name}}' "$@" | xargs; }
		id=$(kern events --until 0s -f name=db --format '{{.ID}}' | tail -1)
		show -f id=${id:0:6}; show -f container=early -f container=$id; show -f image=busybox:latest`).Prints("db", "early db", "early db")
	l.serve("tuned", "")
	l.Shell("kern update --pids-limit 99 tuned >/dev/null; kern events --until 0s --filter event=update --format '{{.Name}}'").Prints("tuned")
	l.Kern("events", "--format", "table {{.Name}}").Refuses("table")
	l.Kern("events", "--format", "{{").Refuses("--format")
	l.Kern("events", "--filter", "event=dye").Refuses("use one of")
}
