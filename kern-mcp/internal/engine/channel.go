package engine

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kern/lib/sandbox"
	"kern/lib/step"
	"kern/lib/tree"
)

// A channel is the engine's side of a box's /cell. It has each pipe open at both
// ends, so none ever ends or breaks, and only kern says when the box has.
type channel struct {
	dir    int
	pipes  [4]int
	opened []int
	unread []byte // of the events
}

// The pipes.
const (
	pipeErr = iota // first, so that whoever waits for a mark on stdout has had all of stderr
	pipeOut
	pipeEvents
	pipeRequests
)

var pipeNames = [...]string{"err", "out", "events", "requests"}

func (c *channel) open(pidfd int, files map[string]string) error {
	root, err := sandbox.OpenRoot(pidfd)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	if c.dir, err = tree.OpenInRoot(root, cellDir, unix.O_PATH|unix.O_DIRECTORY); err != nil {
		return &os.PathError{Op: "open", Path: cellDir, Err: err}
	}
	c.opened = append(c.opened, c.dir)
	for i, name := range pipeNames {
		if err = unix.Mkfifoat(c.dir, name, 0o600); err == nil {
			c.pipes[i], err = unix.Openat(c.dir, name, unix.O_RDWR|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		}
		if err != nil {
			return &os.PathError{Op: "make", Path: cellDir + "/" + name, Err: err}
		}
		c.opened = append(c.opened, c.pipes[i])
	}
	for name, content := range files {
		if err := c.put(name, content); err != nil {
			return err
		}
	}
	return nil
}

func (c *channel) close() {
	for _, fd := range c.opened {
		unix.Close(fd)
	}
	c.opened = nil
}

// put makes a new file, and so follows no link that an earlier cell has left.
func (c *channel) put(name, content string) error {
	fd, err := unix.Openat(c.dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err == nil {
		defer unix.Close(fd)
	}
	for rest, n := []byte(content), 0; err == nil && len(rest) > 0; rest = rest[max(n, 0):] {
		n, err = unix.Write(fd, rest)
	}
	if err != nil {
		return fmt.Errorf("writing %s/%s: %w", cellDir, name, err)
	}
	return nil
}

func (c *channel) remove(name string) { _ = unix.Unlinkat(c.dir, name, 0) }

func (c *channel) request(line string) error {
	_, err := unix.Write(c.pipes[pipeRequests], []byte(line+"\n"))
	return os.NewSyscallError("writing to the box", err)
}

// pump carries what the box says into a capture. It returns the event that ends
// a turn, or nothing if the box ends first. All that was written before either is in.
func (b *box) pump(into *capture) (event string) {
	fds := []unix.PollFd{{Fd: int32(b.pipes[pipeErr])}, {Fd: int32(b.pipes[pipeOut])}, {Fd: int32(b.pipes[pipeEvents])}, {Fd: int32(b.endedEvent)}}
	for i := range fds {
		fds[i].Events = unix.POLLIN
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	// drain takes what is there now, and no more, since the box may never stop writing.
	drain := func(pipe int) {
		for waiting, _ := unix.IoctlGetInt(b.pipes[pipe], unix.TIOCINQ); waiting > 0; {
			n, _ := unix.Read(b.pipes[pipe], buffer[:min(waiting, bufferSize)])
			if n <= 0 { // the box has taken it back
				return
			}
			if waiting -= n; pipe == pipeEvents {
				b.unread = append(b.unread, buffer[:n]...)
			} else {
				into.write(pipe, buffer[:n])
			}
		}
	}
	event, b.unread = into.takeEvents(b.unread) // first, or a box that sends many at once could pile them up
	for ended := false; event == "" && !ended; {
		step.Poll(fds)
		ended = fds[len(fds)-1].Revents != 0
		for pipe := range pipeRequests {
			if fds[pipe].Revents != 0 || ended {
				drain(pipe)
			}
		}
		event, b.unread = into.takeEvents(b.unread)
	}
	drain(pipeErr)
	drain(pipeOut)
	return event
}
