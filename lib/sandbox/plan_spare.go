package sandbox

import (
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxroot"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/step"
)

// spareDelay is how long a holder lets a brief box have the processors.
const spareDelay = 5 * time.Millisecond

// LeaveSpare has a spare made for the next box of this image, if this one has followed another closely.
func (b *Box) LeaveSpare(config Config) {
	if b.spareOffset == 0 || b.parent == nil || b.spareComing {
		return
	}
	lender := b.parent.users
	if b.spare != nil {
		var err error
		if lender, err = unix.IoctlRetInt(b.spare.fds[spareUsers], unix.NS_GET_PARENT); err != nil {
			return
		}
		defer unix.Close(lender)
	}
	if holder, err := b.planHolder(config, lender); err == nil {
		_ = holder.Detach("") // only speed depends on it
	}
	Phase("leave a spare to be made")
}

// planHolder lists what the process does that has a spare made, and removes it if no start comes for it.
func (b *Box) planHolder(config Config, lender int) (*step.List, error) {
	l, launcher := step.NewList(56, false), b.watched[watchLauncher].Fd
	kept := []int{lender, int(launcher)}
	if b.spare != nil {
		kept = append(kept, b.spare.holder)
	}
	leaveCaller(l, "kern-spare", kept...)
	l.AwaitFor(spareDelay, &unix.PollFd{Fd: launcher})
	if b.spare != nil { // its lock is needed
		l.Add("", unix.SYS_PIDFD_SEND_SIGNAL, b.spare.holder, int(unix.SIGKILL), 0, 0).TolerateAll()
		l.AwaitFor(lenderLife, &unix.PollFd{Fd: int32(b.spare.holder)})
	}
	l.Add("", unix.SYS_SETNS, lender, unix.CLONE_NEWUSER)
	l.Add("", unix.SYS_CLOSE_RANGE, 0, math.MaxInt32, 0)

	const sendingSocket, lockFile = holderSocket + 1, holderSocket + 2
	l.Add("", unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0, new([2]int32))
	l.Add("", unix.SYS_OPENAT, unix.AT_FDCWD, config.State.Path(lenderFile), unix.O_RDWR|unix.O_CLOEXEC)
	l.Add("", unix.SYS_FCNTL, lockFile, unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: b.spareOffset, Len: 1})

	folder := boxspec.NewID()
	// The builder is given nothing of this box but what spareKey and layersIdentity cover.
	p := &planner{List: step.NewList(56, false), Config: Config{
		Spec: &boxspec.Spec{IDs: config.Spec.IDs}, Root: config.Root, Dir: config.State.Path(boxstore.ScratchDir, folder),
	}}
	message := step.NewMessage(folder+" "+layersIdentity(config.Root), spareFDs)
	born, mapped, builder, builderDir := new(unix.PollFd), new(unix.PollFd), new(step.Slot), new(step.Slot)
	p.Add("", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self", unix.O_PATH|unix.O_CLOEXEC).Into(builderDir)
	p.Raise("", (*step.Slot)(&born.Fd))
	p.AwaitFor(lenderLife, mapped)
	if err := p.buildSpare(message); err != nil {
		return nil, err
	}
	p.Send(sendingSocket, message)

	l.Add("", unix.SYS_EVENTFD2, 0, unix.EFD_CLOEXEC).Into((*step.Slot)(&born.Fd))
	l.Add("", unix.SYS_EVENTFD2, 0, unix.EFD_CLOEXEC).Into((*step.Slot)(&mapped.Fd))
	l.Spawn("", unix.CLONE_NEWUSER|unix.CLONE_NEWNS|unix.CLONE_NEWNET|unix.CLONE_NEWIPC|unix.CLONE_VM|unix.CLONE_FILES, 0, p.List, builder)
	l.AwaitFor(lenderLife, born)
	if err := config.Spec.IDs.PlanWithin(l, config.Spec.IDs.Unchanged(), builderDir, "."); err != nil {
		return nil, err
	}
	l.Add("", unix.SYS_MKDIRAT, unix.AT_FDCWD, p.Dir, 0o700)
	l.Add("", unix.SYS_OPENAT, unix.AT_FDCWD, p.Dir, unix.O_DIRECTORY|unix.O_CLOEXEC).Into(message.FD(spareFolder))
	l.Add("", unix.SYS_FLOCK, message.FD(spareFolder), unix.LOCK_EX)
	l.Raise("", (*step.Slot)(&mapped.Fd))
	l.Add("", unix.SYS_WAIT4, -1, 0, 0, 0).TolerateAll() // a builder that failed has sent nothing
	l.Add("", unix.SYS_CLOSE_RANGE, lockFile+1, math.MaxInt32, 0)

	l.Sleep(lenderLife)
	l.Add("", unix.SYS_CLOSE_RANGE, 0, math.MaxInt32, 0)
	// A start that has received the spare renames the folder too, and only one can.
	l.Add("", unix.SYS_RENAMEAT2, unix.AT_FDCWD, p.Dir, unix.AT_FDCWD, p.Dir+"~", 0)
	planRemoval(l, config.State, folder+"~")
	return l, nil
}

// buildSpare lists what is done in a spare's namespaces.
func (p *planner) buildSpare(message *step.Message) error {
	p.Add("", unix.SYS_UMASK, 0)
	p.Add("", unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_PRIVATE, 0)
	p.RaiseLoopback()
	if err := p.mountRoot(); err != nil {
		return err
	}
	// Overlayfs leaves this closed to its owner, who may want to delete the state meanwhile.
	p.Add("", unix.SYS_FCHMODAT, message.FD(spareFolder), "work/work", 0o700)
	p.mountDev()
	if err := p.mountSys(); err != nil {
		return err
	}
	for fd, kind := range [...]string{spareUsers: "user", spareNetwork: "net", spareIPC: "ipc"} {
		p.Add("", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/ns/"+kind, unix.O_CLOEXEC).Into(message.FD(fd))
	}
	p.Add("", unix.SYS_OPEN_TREE, unix.AT_FDCWD, ".", cloneOne|unix.AT_RECURSIVE).Into(message.FD(spareRoot))
	return nil
}

// attachSpare leaves a spare's root as the working folder. It covers a folder that no later step needs.
func (p *planner) attachSpare() {
	const what = "attach the spare root"
	root := p.box.spare.fds[spareRoot]
	p.Add(what, unix.SYS_MOVE_MOUNT, root, "", unix.AT_FDCWD, p.State.Path(boxroot.BuiltinDir), unix.MOVE_MOUNT_F_EMPTY_PATH)
	p.Add(what, unix.SYS_FCHDIR, root)
}

// openSourcesBesideRoot keeps the attached root out of the copy of any folder that it lies in.
func (p *planner) openSourcesBesideRoot() {
	if slices.ContainsFunc(p.mounts, func(m *attachment) bool { return m.Source != "" }) {
		p.Add("", unix.SYS_MOUNT, 0, ".", 0, unix.MS_UNBINDABLE, 0)
		p.openSources()
		p.Add("", unix.SYS_MOUNT, 0, ".", 0, unix.MS_PRIVATE, 0)
	}
}
