// Package watch waits for files to change, so that following needs no polling.
package watch

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Changes returns a channel that receives after a file in dir has been written or created.
func Changes(dir string) (<-chan struct{}, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err == nil {
		_, err = unix.InotifyAddWatch(fd, dir, unix.IN_MODIFY|unix.IN_CREATE)
	}
	if err == unix.EMFILE || err == unix.ENOSPC {
		return nil, fmt.Errorf("cannot watch %s: %w; raise the fs.inotify.max_user_* sysctls", dir, err)
	} else if err != nil {
		return nil, &os.PathError{Op: "watch", Path: dir, Err: err}
	}
	changes := make(chan struct{}, 1)
	go func() {
		for events := make([]byte, 4096); ; {
			if _, err := unix.Read(fd, events); err == nil {
				changes <- struct{}{}
			}
		}
	}()
	return changes, nil
}

// Deadline receives at a time, or never if that is zero.
func Deadline(at time.Time) <-chan time.Time {
	if at.IsZero() {
		return nil
	}
	return time.After(time.Until(at))
}
