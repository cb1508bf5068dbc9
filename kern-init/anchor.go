package main

import (
	"math"
	"os"

	"golang.org/x/sys/unix"

	"kern/lib/step"
)

// anchorSession leaves a process in the login session for as long as the supervisor lives.
// systemd stops a user's manager, and every box in it, once their last session is empty.
func anchorSession() {
	supervisor, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return
	}
	defer unix.Close(supervisor)
	l := step.NewList(4, false)
	l.Add("", unix.SYS_PRCTL, unix.PR_SET_NAME, "kern-anchor")
	l.Add("", unix.SYS_DUP3, supervisor, 0, 0)
	l.Add("", unix.SYS_CLOSE_RANGE, 1, math.MaxInt32, 0)
	l.Add("", unix.SYS_PPOLL, &unix.PollFd{Events: unix.POLLIN}, 1, 0, 0)
	_, _, _ = l.Start(0) // failing, so will the box, for want of processes
}
