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
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/sandbox"
	"kern/lib/step"
)

// Streams are a workload's stdin, stdout and stderr.
type Streams struct {
	Stdio sandbox.Stdio // the workload's ends

	input    *os.File // nil when the workload reads nothing
	inputEnd int
	outputs  []*output
	terminal bool
	ended    atomic.Bool
}

// An output carries one pipe, or the terminal, to one of the caller's streams.
type output struct {
	from    int
	to      *os.File
	copying bool
	err     error
}

// Open prepares the streams. input is nil for a workload that reads nothing.
func Open(input *os.File, terminal bool) (*Streams, error) {
	s := &Streams{input: input, terminal: terminal}
	s.Stdio.In = sandbox.Null
	if terminal {
		s.Stdio.Size = windowSize(input)
		return s, nil
	}
	var err error
	if input != nil {
		if s.Stdio.In, s.inputEnd, err = sandbox.OpenPipe(); err != nil {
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
	ours, theirs, err := sandbox.OpenPipe()
	s.outputs = append(s.outputs, &output{from: ours, to: to})
	return theirs, err
}

func sameFile(a, b int) bool {
	var first, second unix.Stat_t
	return unix.Fstat(a, &first) == nil && unix.Fstat(b, &second) == nil && first.Dev == second.Dev && first.Ino == second.Ino
}

// EndsWithin waits up to limit, and reports whether the process has ended by then. It
// returns early once there is output, so that the caller can act before anyone has seen that.
func (s *Streams) EndsWithin(process *sandbox.Process, limit time.Duration) bool {
	if s.terminal || s.input != nil {
		return false
	}
	fds := s.pollFDs(process)
	step.PollFor(fds, limit)
	return sandbox.HasEnded(fds)
}

func (s *Streams) pollFDs(process *sandbox.Process) []unix.PollFd {
	fds := process.EndFDs()
	for _, out := range s.outputs {
		fds = append(fds, unix.PollFd{Fd: int32(out.from), Events: unix.POLLIN})
	}
	return fds
}

// Attend carries the streams of a process that has started, until it has ended
// and all its output is written. It calls ended in between. The error is for output that was lost.
func (s *Streams) Attend(process *sandbox.Process, ended func(sandbox.Outcome)) (sandbox.Outcome, error) {
	if s.terminal {
		defer s.attachTerminal(process)()
	} else if s.input != nil {
		go func() {
			pipe := os.NewFile(uintptr(s.inputEnd), "stdin")
			_, _ = io.Copy(pipe, struct{ io.Reader }{s.input}) // either way the workload sees the end
			pipe.Close()
		}()
	}

	// Most boxes are brief, so a stream gets a thread only once it has something to carry.
	var copiers sync.WaitGroup
	fds := s.pollFDs(process)
	first := len(fds) - len(s.outputs)
	for _, _ = unix.Poll(fds, 0); !sandbox.HasEnded(fds); {
		for i, out := range s.outputs {
			if fd := &fds[first+i]; fd.Revents != 0 {
				fd.Fd, out.copying = -1, true
				copiers.Go(func() { out.copy(process) })
			}
		}
		step.Poll(fds)
	}
	outcome := process.Wait()
	s.ended.Store(true)
	ended(outcome)

	for _, out := range s.outputs {
		if waiting, _ := unix.IoctlGetInt(out.from, unix.TIOCINQ); !out.copying && (waiting > 0 || s.terminal) {
			out.copy(process)
		}
	}
	copiers.Wait()
	var lost error
	for _, out := range s.outputs {
		lost = errors.Join(lost, out.err)
	}
	return outcome, lost
}

// copy carries the output to its end. When the caller's side fails it closes
// ours, so that the workload, if it still runs, learns of it as from any pipe.
func (o *output) copy(process *sandbox.Process) {
	_, err := io.Copy(struct{ io.Writer }{o.to}, process.Output(o.from))
	if err == nil {
		return
	}
	unix.Close(o.from)
	if !errors.Is(err, unix.EPIPE) {
		o.err = fmt.Errorf("the box's output is incomplete: %w", err)
	}
	process.EndIfUnhandled(unix.SIGPIPE)
}

// Exit is the error with which kern exits after a process, given any output that was lost.
func Exit(outcome sandbox.Outcome, lost error) error {
	exit := &cli.Exit{Code: outcome.Code, Err: lost}
	switch {
	case outcome.Err != nil:
		return outcome.Err
	case outcome.Fault == sandbox.FaultTimeout:
		exit.Err = errors.New("the box was killed at its --timeout")
	case outcome.Fault == sandbox.FaultOOM:
		exit.Err = errors.New("the command ran out of memory and was killed; raise --memory")
	case outcome.Fault == sandbox.FaultTasks:
		exit.Err = errors.New("the command had too many processes and threads and was killed; raise --pids-limit")
	case outcome.Fault == sandbox.FaultEscapeBlocked:
		exit.Err = errors.New("the command was killed for a forbidden system call, such as mount, unshare or ptrace")
	case lost != nil && (outcome.Code == 0 || outcome.Code == cli.ExitSignalBase+int(unix.SIGPIPE)): // which kern has sent
		exit.Code = cli.ExitFailed
	}
	return exit
}
