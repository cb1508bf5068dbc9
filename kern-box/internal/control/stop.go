// Package control signals, stops and pauses running boxes.
package control

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxevent"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/sandbox"
)

// Stop ends a box and keeps it from restarting. It returns once the exit is on record.
func Stop(box *boxstore.Box, signal unix.Signal, grace time.Duration) error {
	if !box.Status.Alive() {
		return nil
	}
	pidfd, err := openForEnding(box)
	if err == nil {
		defer unix.Close(pidfd)
		box.Event(boxevent.Event{Action: "kill", Signal: int(signal)})
		err = sandbox.Stop(pidfd, signal, grace, func() { resumeIfPaused(box) })
	}
	if err == nil || errors.Is(err, boxstore.ErrNotRunning) {
		err = box.AwaitExit()
	}
	return err
}

func openForEnding(box *boxstore.Box) (pidfd int, err error) {
	if service := box.Spec.Service; service != nil && service.Restart.Policy != boxspec.RestartNo {
		if _, err := box.Ask(boxstore.StayDown); err != nil {
			return -1, err
		}
	}
	return box.OpenWorkload()
}

func resumeIfPaused(box *boxstore.Box) {
	if box.Status.State == boxstore.Paused {
		_ = Unpause(box) // failing, the box is killed after its grace
	}
}

// Signal signals a box's PID 1. As in Docker, KILL and the box's stop signal also keep it from restarting.
func Signal(box *boxstore.Box, signal unix.Signal) error {
	if !box.Status.Alive() {
		return box.NotRunning()
	} else if signal == unix.SIGKILL {
		return Stop(box, signal, -1)
	}
	open := (*boxstore.Box).OpenWorkload
	if signal == box.Spec.StopSignal {
		open = openForEnding
	}
	pidfd, err := open(box)
	if err != nil {
		return err
	}
	defer unix.Close(pidfd)
	box.Event(boxevent.Event{Action: "kill", Signal: int(signal)})
	return sandbox.SignalPIDFD(pidfd, signal)
}
