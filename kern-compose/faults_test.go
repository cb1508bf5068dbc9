package main

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"kern/lib/kerntest"
)

const dataStack = `
	services:
		db: {image: busybox, volumes: [named:/named, /anonymous], environment: {V: "${V:-0}"}, ports: ["7000:80"], restart: always}
		web: {image: busybox, depends_on: [db], environment: {V: "${V:-0}"}, secrets: [v]}
	volumes: {named: {}}
	secrets: {v: {environment: HOME}}
	networks: {default: {ipam: {config: [{subnet: "10.9.${NET:-0}.0/24"}]}}}`

// killAfter kills a command and, if whole, the verbs that it has started.
func (l login) killAfter(delay time.Duration, whole bool, args ...string) {
	running := l.Start(l.Command("kern", append([]string{"compose"}, args...)...))
	time.Sleep(delay)
	pids := []int{running.Process.Pid}
	if whole {
		pids = append(pids, kerntest.Descendants(running.Process.Pid)...)
	}
	for _, pid := range pids {
		syscall.Kill(pid, syscall.SIGKILL)
	}
	running.Finish()
}

func (l login) timeOf(args ...string) time.Duration {
	begun := time.Now()
	l.compose(args...).Exits(0)
	return time.Since(begun)
}

func TestKilledAtAnyMoment(t *testing.T) {
	const moments = 24
	l := user(t).stack(dataStack)
	l.Shell(`c up; inside db 'echo named >/named/f; echo anonymous >/anonymous/f'`).Exits(0)
	env, span := l.Env, l.timeOf("up", "--force-recreate")
	for i := range moments {
		l.Env = append(env, fmt.Sprint("V=", i+1), fmt.Sprint("NET=", i/3))
		l.killAfter(span*time.Duration(i)/moments, i%2 == 1, "up")
		l.Shell(`c up >/dev/null; inside db 'cat /named/f /anonymous/f; echo $V'; inside web 'ping -c 1 db >/dev/null; echo $V'; kern ps -aq | wc -l; kern volume ls -q | wc -l`).
			Prints("named", "anonymous", fmt.Sprint(i+1), fmt.Sprint(i+1), "2", "2")
	}
	span = l.timeOf("down")
	for i := range moments {
		l.compose("up").Exits(0)
		l.killAfter(span*time.Duration(i)/moments, i%2 == 1, "down")
		l.Shell(`c down >/dev/null; kern ps -aq; kern pod ls -q; cat .local/share/kern/volumes/*/data/f | sort`).Prints("anonymous", "named")
	}
}

func TestTwoUpsAtOnce(t *testing.T) {
	user(t).stack(dataStack).Shell(`c up >a & c up >b; wait $!; cat a b | cut -d' ' -f2 | sort | xargs; kern ps -aq | wc -l`).Prints("running running started started", "2")
}

func TestAFullDisk(t *testing.T) {
	l := user(t).stack(dataStack)
	l.asRoot(fmt.Sprint("mkdir small; mount -t tmpfs -o size=12m,uid=", l.UID, ",gid=", l.GID, " x small"), `
		kern save busybox >image; export KERN_STATE_DIR=$PWD/small; kern load -i image &>/dev/null; trap 'kern stop --all >/dev/null' EXIT
		fill() { cat /dev/zero >small/filler 2>/dev/null || true; truncate -s -$1 small/filler; }
		fill 0; fails c up; rm small/filler
		c up >/dev/null; inside db 'echo named >/named/f; echo anonymous >/anonymous/f'
		for room in 0 4K 8K 16K 32K; do
			fill $room; V=$room c up &>/dev/null || true; rm small/filler; V=$room c up >/dev/null; inside db 'cat /named/f /anonymous/f'
		done | sort | uniq -c | xargs
		fill 0; c down; cat small/volumes/*/data/f | sort`).
		Prints("5 anonymous 5 named", "shop-db-1 removed", "shop-web-1 removed", "anonymous", "named").Says("no space left on device")
}
