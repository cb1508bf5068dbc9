package sandbox

import (
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/step"
)

// A Fault is why a box ended other than by its own choice.
type Fault string

// The faults. Each comes from the kernel or from kern, never from the workload's words.
const (
	FaultTimeout       Fault = "timeout"
	FaultOOM           Fault = "oom"
	FaultTasks         Fault = "pids_limit"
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

// EndFDs become readable when the command has ended.
func (p *Process) EndFDs() []unix.PollFd {
	return []unix.PollFd{{Fd: int32(p.ended), Events: unix.POLLIN}, {Fd: int32(p.keeperFD), Events: unix.POLLIN}}
}

// HasEnded reports whether a poll of descriptors that start with EndFDs has found the end.
func HasEnded(polled []unix.PollFd) bool { return polled[0].Revents|polled[1].Revents != 0 }

// Ended reports whether the command has ended, or is ending.
func (p *Process) Ended() bool { return awaitExit(p.PIDFD(), 0) }

// Wait waits until the command has ended and, for a box, no process is left in it.
func (p *Process) Wait() Outcome {
	fds := p.EndFDs()
	for n, _ := unix.Poll(fds, 0); n <= 0 && !HasEnded(fds); {
		step.Poll(fds)
	}
	if killed := p.killed.Load(); killed != nil && killed.err != nil {
		return Outcome{Code: cli.ExitFailed, Err: killed.err, Wall: time.Since(p.startedAt)}
	}
	if p.FlushNotices(); !p.AwaitStart() {
		err := p.explain(p.failure())
		return Outcome{Code: cli.ExitCode(err), Err: err}
	}
	outcome := Outcome{Wall: time.Since(p.startedAt), Usage: Usage{
		CPU:        time.Duration(p.usage.Utime.Nano() + p.usage.Stime.Nano()),
		PeakMemory: p.usage.Maxrss << 10,
	}}
	status := p.commandStatus()
	if fds[0].Revents == 0 { // the keeper was killed, and the box with it
		status = unix.WaitStatus(unix.SIGKILL)
	}
	if p.ownsLimits() {
		p.settle(&outcome, fds[0].Revents == 0)
	}
	if outcome.Fault != "" { // even if PID 1 was quick enough to exit by itself
		outcome.Code = cli.ExitSignalBase + int(unix.SIGKILL)
		return outcome
	}
	if !status.Signaled() {
		outcome.Code = status.ExitStatus()
		return outcome
	}
	signal := status.Signal()
	switch killed := p.killed.Load(); {
	case signal == unix.SIGSYS && !p.onHost: // where kern has set no filter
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
