package engine

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// The guard sleeps for as long as the fastest writer would take to pass the cap by a sixteenth.
const (
	writeRate   = 8 << 30 // bytes a second
	shortestNap = time.Millisecond
	longestNap  = 250 * time.Millisecond
	// Free space vouches for the workspace only this long, or for one nap, since others may be freeing what a cell takes.
	longestTrust = 100 * time.Millisecond
)

// overCap lets a cell that starts over the cap run for as long as it adds nothing, so that it can clear up.
func (e *Engine) overCap(growth, atStart int64) bool {
	return e.Workspace.Cap > 0 && growth > max(e.Workspace.Cap, atStart)
}

// guard calls full once the workspace is over its cap, unless stop is called first.
func (e *Engine) guard(b *box, atStart int64, full func()) (stop func()) {
	w := e.Workspace
	if w.Cap == 0 {
		return func() {}
	}
	allowed, slack := max(w.Cap, atStart), w.Cap/16
	nap := func(room int64) time.Duration {
		return max(shortestNap, time.Duration(min(float64(room+slack)/writeRate, longestNap.Seconds())*float64(time.Second)))
	}
	growth, free, due := atStart, w.Free(), time.Now().Add(longestTrust)
	// While the workspace is all that changes, its growth and the free space add up to the same.
	sum := growth + free
	var nextSearch time.Time // so that a busy host cannot keep the box paused
	stopping, stopped := make(chan struct{}), make(chan struct{})
	watch := func() {
		defer close(stopped)
		for {
			room := allowed - growth - (free - w.Free())
			unexplained := sum-w.Free() > allowed+slack && time.Now().After(nextSearch)
			if prompted := room < -slack || unexplained; prompted || time.Now().After(due) {
				began := time.Now()
				patience := nap(room)
				if prompted {
					patience = 0
				}
				growth, free = e.measure(b, patience)
				if growth <= allowed && unexplained { // the host's doing, or a mapped file's, which no event tells of
					w.Distrust()
					growth, free = e.measure(b, 0)
					sum, nextSearch = growth+free, time.Now().Add(4*time.Since(began))
				}
				if growth > allowed {
					full()
					return
				}
				b.resume()
				sum = max(sum, growth+free)
				room, due = allowed-growth, time.Now().Add(max(longestTrust, 10*time.Since(began)))
			}
			select {
			case <-stopping:
				return
			case <-time.After(nap(room)):
			}
		}
	}
	first := time.AfterFunc(nap(allowed-growth), watch)
	return func() {
		if !first.Stop() {
			close(stopping)
			<-stopped
		}
	}
}

// measure pauses the box if it takes longer than patience, and leaves it so. A program can notice a pause.
func (e *Engine) measure(b *box, patience time.Duration) (growth, free int64) {
	if patience == 0 {
		b.pause()
	} else {
		paused := make(chan struct{})
		slow := time.AfterFunc(patience, func() {
			b.pause()
			close(paused)
		})
		defer func() {
			if !slow.Stop() {
				<-paused
			}
		}()
	}
	free = e.Workspace.Free()
	return e.Workspace.GrowthWith(b.openFiles()), free
}

// openFiles are the regular files that the box has open.
func (b *box) openFiles() (files []unix.Stat_t) {
	for _, pid := range b.proc.PIDs() {
		fd, err := unix.Openat(int(b.proc), fmt.Sprint(pid, "/fd"), unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		dir := os.NewFile(uintptr(fd), "fd")
		numbers, _ := dir.Readdirnames(0)
		for _, number := range numbers {
			var stat unix.Stat_t
			if unix.Fstatat(fd, number, &stat, 0) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
				files = append(files, stat)
			}
		}
		dir.Close()
	}
	return files
}
