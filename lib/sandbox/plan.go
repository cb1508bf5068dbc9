package sandbox

import (
	"golang.org/x/sys/unix"

	"kern/lib/idmap"
	"kern/lib/step"
)

// A planner writes the steps that turn the keeper's child into the workload.
type planner struct {
	*step.List
	Config
	box      *Box
	realRoot bool
	mounts   []*attachment
	workdir  location

	stateChain []ancestor
}

// usualSteps is generous, since room that is not used is never touched, while growing would copy all.
const usualSteps = 288

func (b *Box) plan(config Config) error {
	b.spec, b.root, b.state = &config.Spec.Process, config.Root, config.State
	p := &planner{List: step.NewList(usualSteps, timed), Config: config, box: b, realRoot: idmap.RealRoot()}
	p.listOwnFiles()
	if err := p.locateMounts(); err != nil {
		return err
	}
	if err := p.makeDisks(); err != nil {
		return err
	}
	if b.spare != nil {
		p.fetchSources()
	} else if err := p.mountBase(); err != nil {
		return err
	}
	p.setSysctls()
	p.mountCgroup()
	p.countTmpfs("mount /dev", "dev")
	if err := p.stageOwnFiles(); err != nil {
		return err
	}
	p.mountShm()
	if b.spare == nil {
		p.pivot()
	}
	if p.Spec.Process.Terminal {
		p.openConsole()
	}
	if err := p.attachMounts(); err != nil {
		return err
	}
	p.create(p.workdir, true, &p.Spec.Process.User.Owner)
	if p.Spec.ReadOnly {
		p.Add("make the root read-only", unix.SYS_MOUNT, 0, "/", 0, unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, 0)
	}
	if config.filesOnly != nil {
		p.Add("open the box's root", unix.SYS_OPENAT, unix.AT_FDCWD, "/", unix.O_PATH|unix.O_CLOEXEC).Into(config.filesOnly)
	} else if err := p.startWorkload(); err != nil {
		return err
	}
	b.lists = append(b.lists, p.List)
	b.setup.Store(p.List)
	return nil
}

// mountBase does what a box with a spare has had done by then.
func (p *planner) mountBase() error {
	p.Await("", p.box.mapped)
	if p.Lend != nil {
		p.Lend(p.List)
	}
	p.openSources()
	p.becomeRoot()
	if err := p.mountRoot(); err != nil {
		return err
	}
	p.mountDev()
	p.makeProc()
	p.mountProc()
	p.joinNetwork()
	return p.mountSys()
}

func (p *planner) startWorkload() error {
	via, report := directly, (*step.Slot)(nil)
	if p.Spec.Init {
		if err := p.box.openReports(); err != nil {
			return err
		}
		via, report = throughInit, new(p.box.reportEnd)
	}
	p.Add("set the host name to "+p.Spec.Hostname, unix.SYS_SETHOSTNAME, p.Spec.Hostname, len(p.Spec.Hostname))
	planProcess(p.List, &p.Spec.Process, p.Stdio, &p.box.terminal, report)
	planConfinement(p.List, p.Spec, p.Spec.Process.User, p.box.limits)
	planExec(p.List, &p.Spec.Process, via)
	return nil
}

// becomeRoot makes what kern creates belong to the box's root, where that is not the caller.
func (p *planner) becomeRoot() {
	if p.Spec.IDs.Caller != (idmap.Owner{}) && p.Spec.IDs.Contains(idmap.Owner{}) {
		p.Add("become the box's root", unix.SYS_SETRESGID, 0, 0, 0)
		p.Add("become the box's root", unix.SYS_SETRESUID, 0, 0, 0)
	}
}

// pivot leaves no way back to the host's files. From here on the kernel
// resolves every path inside the box, whatever links it holds.
func (p *planner) pivot() {
	p.Add("pivot into the box's root", unix.SYS_PIVOT_ROOT, ".", ".")
	p.Add("detach the host's root", unix.SYS_UMOUNT2, ".", unix.MNT_DETACH)
}

func (p *planner) mkdir(what, path string, mode uint32) *step.Step {
	return p.Add(what, unix.SYS_MKDIRAT, unix.AT_FDCWD, path, mode)
}

// noMagicLinks keeps a path from passing through /proc/self/fd, where the host's descriptors still are.
var noMagicLinks = unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS}

// openInBox opens a path of the box's choosing, after the pivot.
func openInBox(l *step.List, what, path string) *step.Slot {
	fd := new(step.Slot)
	l.Add(what, unix.SYS_OPENAT2, unix.AT_FDCWD, path, &noMagicLinks, unix.SizeofOpenHow).Into(fd)
	return fd
}
