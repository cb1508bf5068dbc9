package limit

import (
	"math"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/procfs"
	"kern/lib/step"
)

// A Breach is the limit that a watch has found passed.
type Breach int

// The breaches.
const (
	OverMemory Breach = iota
	OverTasks
)

// The watch sleeps for as long as the fastest allocator would take to pass the cap by slack.
const (
	fillRate     = 10 << 30 // bytes a second that one core can fill, without huge pages
	fillingCores = 4        // more are held back by the memory's bandwidth
	slack        = 16 << 20

	shortestNap = time.Millisecond
	longestNap  = 100 * time.Millisecond
	// Between full measurements the host's own counters vouch for the box, for at most this long.
	longestTrust = time.Second
)

// Watches reports whether any limit needs Watch.
func (e *Enforcer) Watches() bool { return e.watchesMemory() || e.By.CountsTasks() }

func (e *Enforcer) watchesMemory() bool {
	return e.By.Memory == boxspec.BySupervisor || e.By.Swap == boxspec.BySupervisor
}

// PlanWatchable adds the step that keeps a process slow enough to be watched. With
// transparent huge pages it could fill 64 MB in a millisecond, as it does in ten without.
func (e *Enforcer) PlanWatchable(l *step.List) {
	if e.watchesMemory() {
		l.Add("turn off transparent huge pages", unix.SYS_PRCTL, unix.PR_SET_THP_DISABLE, 1, 0, 0, 0)
	}
}

// Watch measures the subject until stop is called or a limit is passed, when it calls breach.
// A fresh subject is taken to hold nothing yet, so that a brief one is never measured.
func (e *Enforcer) Watch(subject Subject, fresh bool, breach func(over Breach, used int64)) (stop func(), err error) {
	stopping, err := step.NewEvent()
	if err != nil {
		return nil, err
	}
	w := &watch{meter: meter{Subject: subject}, Enforcer: *e}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		hurry()
		if fresh {
			w.measuredAt, w.allocatedThen, w.lastPIDThen, w.tasksThen = time.Now(), procfs.Allocated(), procfs.LastPID(), 1
		}
		for fds := []unix.PollFd{{Fd: int32(stopping), Events: unix.POLLIN}}; fds[0].Revents == 0; {
			if time.Since(w.measuredAt) > longestTrust {
				w.measuredAt, w.allocatedThen, w.lastPIDThen = time.Now(), unknown, unknown
			}
			room := w.memoryRoom()
			if room < 0 {
				breach(OverMemory, w.usedThen)
				return
			} else if w.tooManyTasks() {
				breach(OverTasks, 0)
				return
			}
			seconds := (float64(room) + slack) / fillRate / float64(min(runtime.NumCPU(), fillingCores))
			step.PollFor(fds, max(shortestNap, time.Duration(min(seconds, longestNap.Seconds())*float64(time.Second))))
		}
	}()
	return func() {
		_ = stopping.Raise() // an eventfd that is far from full
		<-stopped
		unix.Close(int(stopping))
	}, nil
}

// hurry takes a thread and asks for short time slices, with which Linux 6.12 and later
// lets it run as soon as it wakes, though the subject keeps every core busy.
func hurry() {
	runtime.LockOSThread()
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime, attr.Flags = uint64(500*time.Microsecond), unix.SCHED_FLAG_RESET_ON_FORK
		_ = unix.SchedSetAttr(0, attr, 0) // it works without, a little later
	}
}

// unknown, as a counter's last reading, forces a measurement.
const unknown = 0

// A watch has the subject's last measurements, and the host's counters from just before them.
type watch struct {
	meter
	Enforcer
	measuredAt time.Time

	usedThen, allocatedThen int64
	tasksThen, lastPIDThen  int64
}

// memoryRoom is at most what the subject has left, and negative once it is surely over.
// It cannot have grown by more than the whole host has allocated, which is far cheaper to learn.
func (w *watch) memoryRoom() int64 {
	if !w.watchesMemory() {
		return math.MaxInt64
	}
	allocated := procfs.Allocated()
	if room := w.Limits.Memory - w.usedThen - (allocated - w.allocatedThen); w.allocatedThen != unknown && room > -slack/2 {
		return max(room, 0)
	}
	w.allocatedThen, w.usedThen = allocated, w.used(w.Limits)
	return w.Limits.Memory - w.usedThen
}

// tooManyTasks likewise counts only once the host has handed out enough pids.
func (w *watch) tooManyTasks() bool {
	if !w.By.CountsTasks() {
		return false
	}
	last := procfs.LastPID()
	if started := last - w.lastPIDThen; w.lastPIDThen != unknown && started >= 0 && w.tasksThen+started <= w.Limits.Tasks {
		return false
	}
	// A count is not taken at one instant, so it may include a task and its successor.
	for range 2 {
		if w.lastPIDThen, w.tasksThen = last, w.Tasks(); w.tasksThen <= w.Limits.Tasks {
			return false
		}
	}
	return true
}
