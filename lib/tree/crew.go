package tree

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Threads counts those that one walk of a tree may yet put to work.
type Threads struct{ spare atomic.Int32 }

// SpareThreads returns one for each core besides the caller's, up to the few that a disk rewards.
func SpareThreads() *Threads {
	t := new(Threads)
	t.spare.Store(int32(min(runtime.GOMAXPROCS(0), 8) - 1))
	return t
}

// A Crew does the jobs of one folder: on a spare thread while there is one, and otherwise at once.
type Crew struct {
	Threads *Threads
	started bool
	working sync.WaitGroup
	failure atomic.Pointer[error]
}

// Do does a job, or starts it.
func (c *Crew) Do(job func() error) {
	spare := &c.Threads.spare
	if n := spare.Load(); n > 0 && spare.CompareAndSwap(n, n-1) {
		c.started = true
		c.working.Go(func() { c.Note(job()); spare.Add(1) })
	} else {
		c.Note(job())
	}
}

// Note keeps an error for Wait, if it is the first.
func (c *Crew) Note(err error) {
	if err != nil {
		c.failure.CompareAndSwap(nil, new(err))
	}
}

// Wait waits for the jobs, and meanwhile lets them have the caller's core.
func (c *Crew) Wait() error {
	if c.started {
		c.Threads.spare.Add(1)
		c.working.Wait()
		c.Threads.spare.Add(-1)
	}
	if c.failure.Load() != nil {
		return *c.failure.Load()
	}
	return nil
}
