package sandbox

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
)

// A Fault is why a box ended other than by its own choice.
type Fault string

// The faults. Each comes from the kernel or from kern, never from the workload's words.
const (
	FaultTimeout       Fault = "timeout"
	FaultEscapeBlocked Fault = "escape_blocked"
	FaultKilled        Fault = "killed"
)

// An Outcome is how a box ended.
type Outcome struct {
	Code  int
	Fault Fault
	Err   error // why the workload never started
	Wall  time.Duration
	Usage
}

// EndFDs become readable when the box has ended.
func (b *Box) EndFDs() []unix.PollFd {
	return []unix.PollFd{{Fd: int32(b.ended), Events: unix.POLLIN}, {Fd: int32(b.keeperFD), Events: unix.POLLIN}}
}

// Wait waits until no process is left in the box.
func (b *Box) Wait() Outcome {
	fds := b.EndFDs()
	for fds[0].Revents|fds[1].Revents == 0 {
		_, _ = unix.Poll(fds, -1) // interrupted by a signal, or done
	}
	if err := cmp.Or(b.keeper.Err(), b.prelude.Err(), b.setupErr()); err != nil {
		err = b.explain(err)
		return Outcome{Code: cli.ExitCode(err), Err: err}
	}
	outcome := Outcome{Wall: time.Since(b.startedAt), Usage: Usage{
		CPU:        time.Duration(b.usage.Utime.Nano() + b.usage.Stime.Nano()),
		PeakMemory: b.usage.Maxrss << 10,
	}}
	status := b.status
	if fds[0].Revents == 0 { // the keeper was killed, and the box with it
		status = unix.WaitStatus(unix.SIGKILL)
	}
	if !status.Signaled() {
		outcome.Code = status.ExitStatus()
		return outcome
	}
	signal := status.Signal()
	switch killed := b.killed.Load(); {
	case signal == unix.SIGSYS:
		outcome.Fault = FaultEscapeBlocked
	case signal == unix.SIGKILL && killed != nil:
		signal, outcome.Fault = killed.signal, killed.fault
		outcome.CPU, outcome.PeakMemory = max(outcome.CPU, killed.CPU), max(outcome.PeakMemory, killed.PeakMemory)
	case signal == unix.SIGKILL:
		outcome.Fault = FaultKilled
	}
	outcome.Code = cli.ExitSignalBase + int(signal)
	return outcome
}

func (b *Box) setupErr() error {
	if setup := b.setup.Load(); setup != nil {
		return setup.Err()
	}
	return nil
}

// WriteTimings prints how long each step took, if KERN_TIMING=1.
func (b *Box) WriteTimings(w io.Writer) {
	if !b.timed {
		return
	}
	for _, list := range b.lists() {
		var took time.Duration
		steps := list.Steps()
		for i, s := range steps {
			if took += s.Took(); took > 0 && (i+1 == len(steps) || steps[i+1].What != s.What) {
				fmt.Fprintf(w, "%6d µs  %s\n", took.Microseconds(), cli.Printable(cmp.Or(s.What, "(waiting and bookkeeping)")))
				took = 0
			}
		}
	}
}
