package main

import (
	"math"
	"runtime"
	"time"

	tea "charm.land/bubbletea/v2"
	"golang.org/x/sys/unix"

	"kern/lib/boxevent"
	"kern/lib/boxstore"
)

const (
	tick = time.Second
	// CPU use is the difference between two samples. The first two are closer, so that something shows soon.
	firstTick = tick / 4

	// The parts of a core that listing and measuring may take. Past them, the figures get older instead.
	listingShare   = 0.004
	measuringShare = 0.006

	// A supervisor that is killed between two runs changes no file.
	longestUnlisted = 15 * time.Second
)

// A snapshot is the boxes at one moment. Nothing in it changes after it is sent.
type snapshot struct {
	boxes  []measuredBox
	damage error
}

type measuredBox struct {
	*boxstore.Box
	usage
}

// A watcher lists and measures the boxes, on a thread of its own.
type watcher struct {
	store  boxstore.Store
	wake   chan struct{}
	meters map[string]*meter // by box id

	boxes       []*boxstore.Box
	damage      error
	stamp       [3]unix.Timespec
	owed        int // listings
	listedAt    time.Time
	listingCost time.Duration
}

func newWatcher(store boxstore.Store) *watcher {
	return &watcher{store: store, wake: make(chan struct{}, 1), meters: map[string]*meter{}}
}

// refresh asks for a listing at once, as after the user has changed something.
func (w *watcher) refresh() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *watcher) run(send func(tea.Msg)) {
	runtime.LockOSThread() // for costOf
	ticker := time.NewTicker(firstTick)
	for asked := true; ; {
		if w.stale() || asked {
			w.list()
		}
		send(w.measure())
		select {
		case <-ticker.C:
			ticker.Reset(tick)
			asked = false
		case <-w.wake:
			asked = true
		}
	}
}

// stale reports whether a listing is both due and affordable.
func (w *watcher) stale() bool {
	var stamp [3]unix.Timespec
	for i, name := range []string{boxevent.File, boxstore.DurableDir, boxstore.ScratchDir} {
		var stat unix.Stat_t
		_ = unix.Stat(w.store.State.Path(name), &stat) // none of them need exist
		stamp[i] = stat.Mtim
	}
	if stamp != w.stamp {
		w.stamp, w.owed = stamp, 2 // a box's status may be written just after its event
	}
	age := time.Since(w.listedAt)
	return (w.owed > 0 || age > longestUnlisted) && age.Seconds()*listingShare >= w.listingCost.Seconds()
}

func (w *watcher) list() {
	w.listingCost = costOf(func() { w.boxes, w.damage = w.store.List() })
	w.listedAt, w.owed = time.Now(), max(0, w.owed-1)
	kept := map[string]*meter{}
	for _, box := range w.boxes {
		if box.Status.State == boxstore.Starting {
			w.owed = max(w.owed, 1)
		} else if box.Status.HasWorkload() {
			if kept[box.Spec.ID] = w.meters[box.Spec.ID]; kept[box.Spec.ID] == nil {
				kept[box.Spec.ID] = new(meter)
			}
			delete(w.meters, box.Spec.ID)
		}
	}
	for _, gone := range w.meters {
		gone.close()
	}
	w.meters = kept
}

// measure samples the boxes that are due. Each rests for a time that goes with
// the root of its cost, which keeps the figures freshest within the share: a
// box with many processes or much memory delays its own, and hardly the others'.
func (w *watcher) measure() snapshot {
	var roots float64
	for _, m := range w.meters {
		roots += math.Sqrt(m.cost)
	}
	s := snapshot{make([]measuredBox, len(w.boxes)), w.damage}
	for i, box := range w.boxes {
		s.boxes[i].Box = box
		m := w.meters[box.Spec.ID]
		if m == nil {
			continue
		}
		rest := time.Duration(math.Sqrt(m.cost) * roots / measuringShare * float64(time.Second))
		least := tick / 2
		if len(m.cpu) == 0 {
			least, rest = firstTick/2, 0
		}
		if time.Since(m.sampledAt) >= max(least, rest) && !m.sample(&box.Status) {
			w.owed = max(w.owed, 1)
		}
		s.boxes[i].usage = m.usage
	}
	return s
}

// costOf is the CPU time that work takes, which a busy host does not inflate.
func costOf(work func()) time.Duration {
	var before, after unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before) // every kernel has this clock
	work()
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after)
	return time.Duration(after.Nano() - before.Nano())
}
