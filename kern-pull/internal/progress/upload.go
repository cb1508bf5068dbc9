package progress

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
)

// An Upload is the state of a layer on its way to a registry.
type Upload struct {
	Label string
	Count atomic.Int64 // bytes of the present stage

	mu    sync.Mutex
	stage string
	size  int64
	done  bool
}

// Start begins a stage of so many bytes.
func (u *Upload) Start(stage string, size int64) { u.set(stage, size, false) }

// Finish shows how it ended for a blob of this size.
func (u *Upload) Finish(outcome string, size int64) { u.set(outcome, size, true) }

func (u *Upload) set(stage string, size int64, done bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.Count.Store(0)
	u.stage, u.size, u.done = stage, size, done
}

func (u *Upload) finished() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.done
}

func (u *Upload) line() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	count := u.Count.Load()
	if u.done {
		count = u.size
	}
	return fmt.Sprintf("%s [%-*s] %-13s %s / %s", u.Label, barWidth, strings.Repeat("#", cells(count, u.size)), u.stage, Size(count), Size(u.size))
}
