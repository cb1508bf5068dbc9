package sandbox

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"kern/lib/procfs"
)

// Usage is what a box has consumed.
type Usage = procfs.Usage

// A killing records why kern ended a box.
type killing struct {
	fault  Fault
	signal unix.Signal
	Usage  // taken beforehand: the kernel does not count processes that die with their PID 1
}

// Kill ends the box at once. Its exit code is as if signal had done so.
func (b *Box) Kill(fault Fault, signal unix.Signal) {
	record := &killing{fault: fault, signal: signal}
	if b.started() {
		record.Usage = b.proc().Usage()
	}
	b.killed.CompareAndSwap(nil, record)
	_ = b.aborted.Raise() // an eventfd that is far from full
}

func (b *Box) started() bool { return atomic.LoadUint32(&b.settingUp) == 0 }

func (b *Box) proc() procfs.Dir { return procfs.Dir(b.procDir) }

// Signal gives the workload a signal whose default action is to end a process.
// The kernel would drop one that PID 1 does not handle, so that ends the box instead.
func (b *Box) Signal(signal unix.Signal) {
	if b.EndIfUnhandled(signal) {
		return
	}
	pidfd := int(*b.workloadFD())
	// The keys of a terminal reach the whole job; a shell waits for its children to take them.
	if pid, err := procfs.PID(pidfd); err == nil && (signal == unix.SIGINT || signal == unix.SIGQUIT) && unix.Kill(-pid, signal) == nil {
		return
	}
	_ = unix.PidfdSendSignal(pidfd, signal, nil, 0) // fails once the workload has ended
}

// EndIfUnhandled does to the workload what signal would do to any process but PID 1.
func (b *Box) EndIfUnhandled(signal unix.Signal) (ended bool) {
	if b.started() && !b.proc().Defaults(1, signal) {
		return false
	}
	b.Kill(FaultKilled, signal)
	return true
}

// InForeground reports whether the workload itself gets the signals of its terminal's keys.
func (b *Box) InForeground() bool { return b.proc().InForeground(1) }
