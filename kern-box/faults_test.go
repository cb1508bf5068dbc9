package main

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"kern/lib/kerntest"
)

func TestAKilledSupervisorTakesItsBoxAndLosesNothing(t *testing.T) {
	l := user(t)
	for round := range 8 {
		// Each number is logged before it is stored, so the log must have all that the volume has.
		l.detach("db", "n=0; while :; do n=$((n + 1)); echo $n; echo $n >>/v/stored; done", "-v", fmt.Sprint("data", round, ":/v"), "--restart=always")
		l.awaitLog("db", "\n100\n")
		supervisor, keeper, workload := l.processes("db")
		if round%2 == 0 { // so that output is sure to be waiting in the pipe
			syscall.Kill(supervisor, syscall.SIGSTOP)
			time.Sleep(20 * time.Millisecond)
		}
		syscall.Kill(supervisor, syscall.SIGKILL)
		l.Kern("wait", "db").Prints("137")
		kerntest.AwaitEnd(t, keeper, workload)
		l.Shell(`kern logs db >log; seq $(wc -l <log) | cmp - log
			[ $(wc -l <log) -ge $(kern box --image busybox -v "$1:/v" -- tail -1 /v/stored) ]; kern ps -q`, fmt.Sprint("data", round)).Prints()
		kerntest.Equal(t, "the state", l.inspect("db", "{{.State.Status}} {{.State.Fault}}"), "exited killed")
	}
	l.Shell("kern start db; kern kill db").Prints("db", "db")
}

func TestVerbsKilledAtAnyMoment(t *testing.T) {
	l := user(t)
	loadWithVolume(l)
	l.sh("echo precious >/v/f", "-v", "precious:/v").Exits(0)
	l.Shell(`exec 2>/dev/null; RANDOM=1
		cut_short() { timeout -s KILL "0.0$((RANDOM % 3))$((RANDOM % 9 + 1))" "$@" >/dev/null || true; }
		for n in $(seq 25); do
			cut_short kern box db --image pg -d -v precious:/v -v "fresh$n:/data" -- sleep 6543
			for verb in "pause db" "unpause db" "stop db" "start db" "cp db:/bin out" "rm -fv db" gc; do cut_short kern $verb; done
		done`).Exits(0)
	kerntest.Eventually(t, "ps lists just the boxes that run", func() bool {
		return l.Shell(`[ $(kern ps -q | wc -l) = $(pgrep -cxf 'sleep 6543' || true) ]`).Code == 0
	})
	l.Shell(`kern stop --all >/dev/null; kern ps -aq | xargs -r kern rm >/dev/null; pgrep -xf 'sleep 6543' && exit 1
		kern box db --image busybox -v precious:/v -- cat /v/f
		for v in $(kern volume ls -q -f name=fresh); do kern box --image pg -v "$v:/var/db" -- ls /var/db | xargs; done | sort -u | grep -v 'conf link twin' || true
		find .local/share/kern/{boxes,scratch} -mindepth 1 -maxdepth 1 -empty -exec touch -d '-2 min' {} +
		kern gc >/dev/null; ls .local/share/kern/boxes; ls .local/share/kern/names`).Prints("precious").Quietly()
	l.awaitNoScratch()
}

func TestGCReclaimsOnlyWhatIsAbandoned(t *testing.T) {
	l := user(t)
	l.serve("running", "echo mine >/f", "--rm")
	l.serve("crashed", "head -c 3000000 /dev/zero >/f; chown 70 /f", "--rm")
	supervisor, keeper, workload := l.processes("crashed")
	syscall.Kill(supervisor, syscall.SIGSTOP)
	syscall.Kill(keeper, syscall.SIGKILL)
	syscall.Kill(supervisor, syscall.SIGKILL)
	kerntest.AwaitEnd(t, supervisor, keeper, workload)
	l.Shell(`kern ps -a --format '{{.Name}}'; kern gc --json | jq -c '[.boxes, .freed_bytes > 3e6]'; kern gc | cut -d: -f1; kern exec running cat /f; ls .local/share/kern/names`).
		Prints("running", "[1,true]", "Freed 0B", "mine", "running~")
}

func TestADamagedRecordHidesNoOtherBoxAndLosesNoData(t *testing.T) {
	l := user(t)
	id := l.detach("broken", "touch /f", "-v", "data:/v")
	l.serve("fine", "")
	l.Shell(`kern wait broken; echo '{' >".local/share/kern/boxes/$1/box.json"; kern gc >/dev/null; ls ".local/share/kern/boxes/$1/upper"`, id).Prints("0", "f", "v")
	l.Kern("ps", "-a", "--format", "{{.Name}}").Prints("fine").Says("damaged", id)
	l.Kern("volume", "rm", "data").Refuses("damaged")
	l.Shell("kern rm -f broken; kern volume rm data").Prints("broken", "data")
}

func TestAFullDisk(t *testing.T) {
	l := user(t)
	l.withHostFiles(fmt.Sprint("mkdir small; mount -t tmpfs -o size=2m,uid=", l.UID, ",gid=", l.GID, " x small"), `
		export KERN_STATE_DIR=$PWD/small
		kern box db --image host -d -- sh -c 'trap "seq 100000; exit 7" TERM; echo ready; sleep 1000 & wait' >/dev/null
		until kern logs db | grep -q ready; do :; done
		cat /dev/zero >small/filler 2>/dev/null || true
		kern box other --image host -d -- true || echo $?
		kern stop db; kern wait db; kern logs db | head -1; kern logs db >/dev/null; kern ps -aq | wc -l; kern rm db`).
		Prints("125", "db", "7", "ready", "1", "db").Says("no space left on device", "could not be logged")
}
