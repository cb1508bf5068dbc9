package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kern/lib/diagnosis"
	"kern/lib/idmap"
	"kern/lib/step"
)

const keeperNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWPID

// A trial is steps for a child of its own, which takes its namespaces, mounts and descriptors with it.
type trial struct {
	*step.List
	stage      diagnosis.Stage
	namespaces uintptr
}

func newTrial(stage diagnosis.Stage, namespaces uintptr) trial {
	t := trial{step.NewList(16, false), stage, namespaces}
	t.Add("tie the trial to kern doctor", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, int(unix.SIGKILL))
	return t
}

func (t trial) run() error { return t.runWith(func(int) error { return nil }) }

// runWith calls meanwhile once the child exists, and ends the child if that fails.
func (t trial) runWith(meanwhile func(pid int) error) error {
	pid, pidfd, err := t.Start(t.namespaces)
	if err != nil {
		return diagnosis.Explain(diagnosis.UserNamespace, fmt.Errorf("cannot start a trial: %w", err))
	}
	if err = meanwhile(pid); err != nil {
		_ = unix.Kill(pid, unix.SIGKILL) // its own child, not yet reaped
	}
	status, reapErr := step.Reap(pid, pidfd)
	return cmp.Or(err, reapErr, diagnosis.Explain(t.stage, cmp.Or(t.Err(), death(status))))
}

// runMapped gives the child ids, and lets it go on to the steps that plan adds.
func (t trial) runMapped(ids idmap.Map, plan func()) error {
	mapped, err := step.NewEvent()
	if err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	defer unix.Close(int(mapped))
	t.Await("wait for the id maps", mapped)
	plan()
	return t.runWith(func(pid int) error {
		if err := ids.Start(pid)(); err != nil {
			return diagnosis.Explain(diagnosis.IDMaps, err)
		}
		return mapped.Raise()
	})
}

// runRefused ends the trial with a call that its confinement must answer with errno.
func (t trial) runRefused(errno unix.Errno, call uintptr, args ...any) error {
	last := t.Add("", call, args...).TolerateAll()
	if err := t.run(); err != nil {
		return err
	} else if last.Errno() != errno {
		return errors.New("the kernel takes the rules but does not enforce them; run kern on a real Linux kernel, not an emulation of one")
	}
	return nil
}

// death is the error for a process that a signal ended.
func death(status unix.WaitStatus) error {
	switch {
	case !status.Signaled():
		return nil
	case status.Signal() == unix.SIGSYS:
		return diagnosis.ErrKilled
	}
	return fmt.Errorf("the trial was ended by %s; run kern doctor again", unix.SignalName(status.Signal()))
}
