package sandbox

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/procfs"
)

// Usage is what a box has consumed.
type Usage = procfs.Usage

// A killing records why kern ended a box.
type killing struct {
	fault  Fault
	signal unix.Signal
	err    error // if it is kern that has failed
	Usage        // taken beforehand: the kernel does not count processes that die with their PID 1
}

// Kill ends the command at once: a whole box, or the process group of a command
// that entered one. Its exit code is as if signal had done so.
func (p *Process) Kill(fault Fault, signal unix.Signal) {
	record := &killing{fault: fault, signal: signal}
	if p.started() && p.isInit {
		record.Usage = p.proc().Usage()
	}
	p.killed.CompareAndSwap(nil, record)
	if p.started() && !p.isInit {
		p.signalGroup(unix.SIGKILL)
	}
	_ = p.aborted.Raise() // an eventfd that is far from full
}

// Abort kills the command and waits for it.
func (p *Process) Abort() Outcome {
	p.Kill(FaultKilled, unix.SIGKILL)
	return p.Wait()
}

// KillAfter sets a time limit, unless that is zero. Call cancel before Close.
func (p *Process) KillAfter(limit time.Duration) (cancel func()) {
	if limit == 0 {
		return func() {}
	}
	fired := make(chan struct{})
	timer := time.AfterFunc(limit, func() {
		defer close(fired)
		p.Kill(FaultTimeout, unix.SIGKILL)
	})
	return func() {
		if !timer.Stop() {
			<-fired
		}
	}
}

func (p *Process) started() bool { return atomic.LoadUint32(&p.settingUp) == 0 }

func (p *Process) proc() procfs.Dir { return procfs.Dir(p.procDir) }

func (p *Process) signalGroup(signal unix.Signal) (sent bool) {
	pid, err := procfs.PID(p.PIDFD())
	return err == nil && unix.Kill(-pid, signal) == nil
}

// Signal gives the command a signal whose default action is to end a process.
func (p *Process) Signal(signal unix.Signal) {
	// The keys of a terminal reach the whole job; a shell waits for its children to take them.
	if p.EndIfUnhandled(signal) || (signal == unix.SIGINT || signal == unix.SIGQUIT) && p.signalGroup(signal) {
		return
	}
	_ = SignalPIDFD(p.PIDFD(), signal) // its own child, so it is permitted
}

// EndIfUnhandled does to a box's workload what signal would do to any process
// but PID 1, which the kernel shields from signals that it has no handler for.
func (p *Process) EndIfUnhandled(signal unix.Signal) (ended bool) {
	if p.started() && (!p.isInit || !p.proc().Defaults(1, signal)) {
		return false
	}
	p.Kill(FaultKilled, signal)
	return true
}

// InForeground reports whether a box's workload itself gets the signals of its terminal's keys.
func (p *Process) InForeground() bool { return p.isInit && p.proc().InForeground(1) }
