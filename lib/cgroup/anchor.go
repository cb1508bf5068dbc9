package cgroup

import (
	"math"
	"os"

	"golang.org/x/sys/unix"

	"kern/lib/step"
)

// anchorSession leaves a process in the login session for as long as the caller lives.
// systemd stops a user's manager, and every box in it, once their last session is empty.
func anchorSession() error {
	caller, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	defer unix.Close(caller)
	anchor := step.NewList(4, false)
	anchor.Add("", unix.SYS_PRCTL, unix.PR_SET_NAME, "kern-anchor")
	anchor.Add("", unix.SYS_DUP3, caller, 0, 0)
	anchor.Add("", unix.SYS_CLOSE_RANGE, 1, math.MaxInt32, 0)
	anchor.Add("", unix.SYS_PPOLL, &unix.PollFd{Events: unix.POLLIN}, 1, 0, 0)
	return anchor.Detach("stay in the login session")
}
