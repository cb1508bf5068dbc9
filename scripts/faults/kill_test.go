package faults

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	kt "kern/lib/kerntest"
)

// killAfter kills a command and, if whole, all that it has started. It returns how long the command took, if that was less than delay.
func (w *world) killAfter(delay time.Duration, whole bool, args []string) (took time.Duration, killed bool) {
	running, begun := w.Start(w.Command("kern", args...)), time.Now()
	timer := time.AfterFunc(delay, func() {
		var below []int
		if whole {
			below = kt.Descendants(running.Process.Pid)
		}
		running.Process.Kill()
		for _, pid := range below {
			syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	result := running.Finish()
	if timer.Stop() {
		result.Exits(0)
	}
	return time.Since(begun), result.Code < 0
}

// Only kills that land are counted. The span of the moments follows the time that the verb takes, which changes with the machine's load.
func TestKilledAtRandomMoments(t *testing.T) {
	eachVerb(t, onDisk, func(w *world, v verb) {
		random, span := kt.Random(w.t), time.Hour
		for kills, delay := 0, span; kills < kt.Rounds(4, 200); delay = time.Duration(random.Float64() * float64(span)) {
			w.Shell(v.before).Exits(0)
			whole := kills%2 == 0
			if took, killed := w.killAfter(delay, whole, w.args(v)); killed {
				w.recover(v, fmt.Sprintf("kill %d, at %v of about %v, of the whole tree: %t", kills, delay, span, whole))
				kills, span = kills+1, span+span/20
			} else {
				span = took
			}
		}
	})
}
