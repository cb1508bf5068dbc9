// Package watch waits for files to change, so that following needs no polling.
package watch

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Watcher sends on C after a file in one of its folders has been written or created.
type Watcher struct {
	C  <-chan struct{}
	fd int
}

// New returns a watcher of no folder yet. A user may have only some of them, so one serves many folders.
func New() (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		return nil, explain("files", err)
	}
	changes := make(chan struct{}, 1)
	go func() {
		for events := make([]byte, 4096); ; {
			if _, err := unix.Read(fd, events); err == nil {
				changes <- struct{}{}
			}
		}
	}()
	return &Watcher{changes, fd}, nil
}

// Add watches one more folder.
func (w *Watcher) Add(dir string) error {
	if _, err := unix.InotifyAddWatch(w.fd, dir, unix.IN_MODIFY|unix.IN_CREATE); err != nil {
		return explain(dir, err)
	}
	return nil
}

func explain(what string, err error) error {
	if err == unix.EMFILE || err == unix.ENOSPC {
		return fmt.Errorf("cannot watch %s: %w; raise the fs.inotify.max_user_* sysctls", what, err)
	}
	return &os.PathError{Op: "watch", Path: what, Err: err}
}

// Changes returns the channel of a watcher of one folder.
func Changes(dir string) (<-chan struct{}, error) {
	w, err := New()
	if err != nil {
		return nil, err
	}
	return w.C, w.Add(dir)
}

// Deadline receives at a time, or never if that is zero.
func Deadline(at time.Time) <-chan time.Time {
	if at.IsZero() {
		return nil
	}
	return time.After(time.Until(at))
}
