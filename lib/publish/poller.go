package publish

import (
	"time"

	"golang.org/x/sys/unix"
)

// Waking a sleeping CPU takes longer than all else in a small request, so the
// loop looks for the next event for spinTime before it sleeps.
const (
	spinTime = 60 * time.Microsecond
	maxRest  = 1024
	// crowdRest follows several events at once. Many clients keep the CPUs awake themselves, and need them.
	crowdRest = 64
)

// A poller stops spinning, for ever more waits, while that finds nothing: traffic
// is then sparse, or the client or the server needs this very CPU.
type poller struct{ rest, penalty int }

func (p *poller) wait(epoll int, events []unix.EpollEvent, timeout int) (n int) {
	if p.rest > 0 {
		p.rest--
	} else {
		n = p.spin(epoll, events)
	}
	if n == 0 {
		n, _ = unix.EpollWait(epoll, events, timeout) // -1 after a signal
	}
	if n > 2 {
		p.rest = max(p.rest, crowdRest)
	}
	return n
}

func (p *poller) spin(epoll int, events []unix.EpollEvent) int {
	for start := time.Now(); time.Since(start) < spinTime; {
		if n, _ := unix.EpollWait(epoll, events, 0); n > 0 {
			p.penalty -= (p.penalty + 15) / 16
			return n
		}
	}
	p.penalty = min(2*p.penalty+1, maxRest)
	p.rest = p.penalty
	return 0
}
