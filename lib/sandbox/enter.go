package sandbox

import (
	"errors"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/cgroup"
	"kern/lib/limit"
	"kern/lib/step"
)

const (
	joinBox    = "join the box's namespaces"
	startInBox = "start a process in the box"
)

// Enter starts a command in the running box whose PID 1 is pidfd, confined as
// the workload is. It does not wait for it.
func Enter(pidfd int, spec *boxspec.Spec, by boxspec.Enforcement, command *boxspec.Process, stdio Stdio) (*Process, error) {
	if by.CountsTasks() {
		if err := checkRoom(pidfd, spec.Limits.Tasks); err != nil {
			return nil, err
		}
	}
	p := &Process{spec: command}
	if err := p.prepare(&limit.Enforcer{Limits: spec.Limits, By: by}, cgroup.Group.Join); err != nil {
		return nil, err
	}
	if err := p.openReports(); err != nil {
		p.closeOwn()
		return nil, err
	}
	child := step.NewList(96, false)
	report := p.reportEnd // the child's copy, which it renumbers
	child.ReportTo(&report)
	// Not the keeper's job: from inside that namespace, the kernel would not let it reach its own cgroup.
	child.Add(joinBox, unix.SYS_SETNS, pidfd, unix.CLONE_NEWCGROUP)
	planProcess(child, command, stdio, &p.terminal, &report)
	planTrampoline(child)
	planConfinement(child, spec, command.User, p.limits)
	planExec(child, command, throughTrampoline)

	namespaces := unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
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
	k.Spawn(startInBox, 0, p.cgroupFD, child, p.pidfd())
	k.Clear(&p.settingUp)
	p.planWatch(k)
	k.Raise("", p.ended)
	p.lists = []*step.List{k, child}

	if err := p.startKeeper(0); err != nil {
		unix.Close(int(p.reportEnd))
		return nil, err
	}
	return p, nil
}

var errFull = errors.New("the box has as many tasks as its --pids-limit allows; raise that with 'kern update'")

// checkRoom keeps a command from being the one task too many, for which the supervisor would kill the box.
func checkRoom(pidfd int, most int64) error {
	proc, err := OpenProc(pidfd)
	if err != nil {
		return err
	}
	defer proc.Close()
	if (limit.Subject{Proc: proc, PIDs: proc.PIDs}).Tasks() >= most {
		return errFull
	}
	return nil
}
