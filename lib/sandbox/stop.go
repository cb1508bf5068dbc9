package sandbox

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/procfs"
	"kern/lib/step"
)

// Stop sends signal to the PID 1 that is pidfd, and kills it if it has not ended
// after grace, which if negative has no limit. between, if any, is called after the signal.
func Stop(pidfd int, signal unix.Signal, grace time.Duration, between func()) error {
	// The kernel drops a signal that PID 1 has no handler for, so waiting would be useless.
	// Asked beforehand, since a handler may remove itself and still be at work.
	pid, err := procfs.PID(pidfd)
	if err == nil && procfs.Host.Defaults(pid, signal) {
		grace = 0
	}
	if err := SignalPIDFD(pidfd, signal); err != nil {
		return err
	}
	if between != nil {
		between()
	}
	if awaitExit(pidfd, grace) {
		return nil
	}
	return SignalPIDFD(pidfd, unix.SIGKILL)
}

// SignalPIDFD signals a process, and takes one that has ended as signalled.
func SignalPIDFD(pidfd int, signal unix.Signal) error {
	if err := unix.PidfdSendSignal(pidfd, signal, nil, 0); err != unix.ESRCH {
		return os.NewSyscallError("sending "+unix.SignalName(signal), err)
	}
	return nil
}

func awaitExit(pidfd int, limit time.Duration) bool {
	fds := []unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}
	if limit < 0 {
		step.Poll(fds)
	} else {
		step.PollFor(fds, limit)
	}
	return fds[0].Revents != 0
}
