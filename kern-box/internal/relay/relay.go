// Package relay stands between the caller's streams and a workload's.
//
// A box never holds the caller's own descriptors. With them it could reopen a
// redirected file in another mode, change its permissions, or read the keys
// typed at the terminal; and after a change of user it could not reopen /dev/stdout.
package relay

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/sandbox"
)

// Streams are a workload's stdin, stdout and stderr.
type Streams struct {
	Stdio sandbox.Stdio // the workload's ends

	input    *os.File // nil when the workload reads nothing
	inputEnd int
	outputs  []*output
	terminal bool
}

// An output carries one pipe, or the terminal, to one of the caller's streams.
type output struct {
	ours, theirs int
	to           *os.File
	copying      bool
	err          error
}

// Open prepares the streams. input is nil for a workload that reads nothing.
func Open(input *os.File, terminal bool) (*Streams, error) {
	s := &Streams{input: input, terminal: terminal}
	s.Stdio.In = sandbox.Null
	if terminal {
		s.Stdio.Size = s.windowSize()
		return s, nil
	}
	var err error
	if input != nil {
		if s.Stdio.In, s.inputEnd, err = openPipe(); err != nil {
			return nil, err
		}
	}
	if s.Stdio.Out, err = s.addOutput(os.Stdout); err != nil {
		return nil, err
	}
	// One pipe keeps the order of the two, as after 2>&1.
	if s.Stdio.Err = s.Stdio.Out; !sameFile(unix.Stdout, unix.Stderr) {
		s.Stdio.Err, err = s.addOutput(os.Stderr)
	}
	return s, err
}

func (s *Streams) addOutput(to *os.File) (theirs int, err error) {
	ours, theirs, err := openPipe()
	s.outputs = append(s.outputs, &output{ours: ours, theirs: theirs, to: to})
	return theirs, err
}

// openPipe returns a pipe that every user of the box may reopen.
func openPipe() (readEnd, writeEnd int, err error) {
	var ends [2]int
	if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); err == nil {
		err = unix.Fchmod(ends[0], 0o666)
	}
	return ends[0], ends[1], os.NewSyscallError("opening a pipe", err)
}

func sameFile(a, b int) bool {
	var first, second unix.Stat_t
	return unix.Fstat(a, &first) == nil && unix.Fstat(b, &second) == nil && first.Dev == second.Dev && first.Ino == second.Ino
}

// Attend carries the streams and the caller's signals until the box has ended
// and all its output is written. The error is for output that was lost.
func (s *Streams) Attend(box *sandbox.Box) (sandbox.Outcome, error) {
	signals := forwardSignals(box)
	if s.terminal {
		if !box.AwaitStart() {
			return box.Wait(), nil
		}
		defer s.attachTerminal(box)()
	} else if s.input != nil {
		go func() {
			pipe := os.NewFile(uintptr(s.inputEnd), "stdin")
			_, _ = io.Copy(pipe, onlyReader{s.input}) // either way the workload sees the end
			pipe.Close()
		}()
	}

	// Most boxes are brief, so a stream gets a thread only once it has something to carry.
	var copiers sync.WaitGroup
	ends := len(box.EndFDs())
	for fds := append(box.EndFDs(), s.outputFDs()...); !anyReady(fds[:ends]); {
		for i, out := range s.outputs {
			if fd := &fds[ends+i]; fd.Revents != 0 {
				fd.Fd, out.copying = -1, true
				copiers.Go(func() { out.copy(box) })
			}
		}
		_, _ = unix.Poll(fds, -1) // interrupted by a signal, or ready
	}
	outcome := box.Wait()
	signals.stopForwarding()

	var lost error
	for _, out := range s.outputs {
		unix.Close(out.theirs)
	}
	for _, out := range s.outputs {
		if !out.copying {
			out.copy(nil)
		}
	}
	copiers.Wait()
	for _, out := range s.outputs {
		lost = errors.Join(lost, out.err)
	}
	return outcome, lost
}

func (s *Streams) outputFDs() (fds []unix.PollFd) {
	for _, out := range s.outputs {
		fds = append(fds, unix.PollFd{Fd: int32(out.ours), Events: unix.POLLIN})
	}
	return fds
}

func anyReady(fds []unix.PollFd) bool {
	for _, fd := range fds {
		if fd.Revents != 0 {
			return true
		}
	}
	return false
}

// onlyReader hides a file's WriteTo, which would try calls that suit no pipe.
type onlyReader struct{ io.Reader }

// copy carries the output to its end. When the caller's side fails it closes
// ours, so that the workload, if it still runs, learns of it as from any pipe.
func (o *output) copy(running *sandbox.Box) {
	from := os.NewFile(uintptr(o.ours), "output")
	_, err := io.Copy(o.to, onlyReader{from})
	if pathErr, ok := errors.AsType[*os.PathError](err); !ok || pathErr.Op == "read" {
		return // a terminal ends with a failed read
	}
	from.Close()
	if !errors.Is(err, unix.EPIPE) {
		o.err = fmt.Errorf("the box's output is incomplete: %w", err)
	}
	if running != nil {
		running.EndIfUnhandled(unix.SIGPIPE)
	}
}
