package tree

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Threads are those that one walk of a tree may use besides the caller's.
type Threads chan struct{}

// SpareThreads returns one for each further core, up to the few that a disk rewards.
func SpareThreads() Threads { return make(Threads, min(runtime.GOMAXPROCS(0), 8)-1) }

// A Crew does the jobs of one folder: on a spare thread while there is one, and otherwise at once.
type Crew struct {
	Threads Threads
	working sync.WaitGroup
	failure atomic.Pointer[error]
}

// Do does a job, or starts it.
func (c *Crew) Do(job func() error) {
	select {
	case c.Threads <- struct{}{}:
		c.working.Go(func() { c.Note(job()); <-c.Threads })
	default:
		c.Note(job())
	}
}

// Note keeps an error for Wait, if it is the first.
func (c *Crew) Note(err error) {
	if err != nil {
		c.failure.CompareAndSwap(nil, new(err))
	}
}

// Wait waits for the jobs.
func (c *Crew) Wait() error {
	if c.working.Wait(); c.failure.Load() != nil {
		return *c.failure.Load()
	}
	return nil
}
