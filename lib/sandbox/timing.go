package sandbox

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"kern/lib/cli"
)

var timed = os.Getenv("KERN_TIMING") == "1"

// phases are the launcher's, since its runtime was ready.
var phases = struct {
	sync.Mutex
	last  time.Time
	lines []byte
}{last: time.Now()}

// Phase says what the launcher has just finished.
func Phase(what string) {
	if timed {
		phases.Lock()
		defer phases.Unlock()
		phases.lines = appendTiming(phases.lines, time.Since(phases.last), what)
		phases.last = time.Now()
	}
}

func appendTiming(lines []byte, took time.Duration, what string) []byte {
	return fmt.Appendf(lines, "%6d µs  %s\n", took.Microseconds(), cli.Printable(what))
}

// WriteTimings prints how long each phase of the launcher took, and each step of its children meanwhile, if KERN_TIMING=1.
func (p *Process) WriteTimings(w io.Writer) {
	if !timed {
		return
	}
	lines := append([]byte("The launcher:\n"), phases.lines...)
	lines = append(lines, "Its children, meanwhile:\n"...)
	for _, list := range p.lists {
		var took time.Duration
		steps := list.Steps()
		for i, s := range steps {
			if took += s.Took(); took > 0 && (i+1 == len(steps) || steps[i+1].What != s.What) {
				lines, took = appendTiming(lines, took, cmp.Or(s.What, "(waiting and bookkeeping)")), 0
			}
		}
	}
	_, _ = w.Write(lines) // only a report
}
