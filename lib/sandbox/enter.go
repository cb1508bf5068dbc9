package sandbox

import (
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/step"
)

const (
	joinBox    = "join the box's namespaces"
	startInBox = "start a process in the box"
)

// Enter starts a command in the running box whose PID 1 is pidfd, confined as
// the workload is. It does not wait for it.
func Enter(pidfd int, spec *boxspec.Spec, command *boxspec.Process, stdio Stdio) (*Process, error) {
	p := &Process{spec: command}
	if err := p.prepare(); err != nil {
		return nil, err
	}
	if err := p.openReports(); err != nil {
		p.closeOwn()
		return nil, err
	}
	child := step.NewList(96, false)
	report := p.reportEnd // the child's copy, which it renumbers
	child.ReportTo(&report)
	planProcess(child, command, stdio, &p.terminal, &report)
	planTrampoline(child)
	planConfinement(child, spec, command.User)
	planExec(child, command, throughTrampoline)

	namespaces := unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	if !spec.HostNet {
		namespaces |= unix.CLONE_NEWNET
	}
	k := p.newKeeper()
	k.Add(joinBox, unix.SYS_SETNS, pidfd, namespaces)
	if command.Terminal {
		p.terminal.planOpening(k, command.User.UID, stdio.Size)
	}
	// The box can see the child at once. So it gets a copy of the launcher's
	// memory, not a share, and nothing in the box may open that or its descriptors.
	k.Add("", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	k.Spawn(startInBox, 0, child, p.pidfd())
	k.Clear(&p.settingUp)
	p.planWatch(k)
	k.Raise("", p.ended)
	p.lists = []*step.List{k, child}

	var err error
	p.startedAt = time.Now()
	if p.keeperPID, p.keeperFD, err = k.Start(unix.CLONE_FILES); err != nil {
		unix.Close(int(p.reportEnd))
		p.closeOwn()
		return nil, diagnose(&namespaceError{err})
	}
	return p, nil
}
