package sandbox

import (
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/step"
)

// holderLife is limited even while boxes keep coming, since a holder keeps the memory, command line and cgroup of the launcher that started it.
const holderLife = 3 * time.Second

// StartHolder has spares made for the next boxes of this image, if this one has followed another closely.
func (b *Box) StartHolder(config Config) {
	if b.holderOffset == 0 || b.parent == nil {
		return
	}
	l, launcher := step.NewList(16, false), b.watched[watchLauncher].Fd
	leaveCaller(l, "kern-spare", b.parent.users, int(launcher))
	l.AwaitFor(BriefLife, []unix.PollFd{{Fd: launcher}})
	l.Add("", unix.SYS_SETNS, b.parent.users, unix.CLONE_NEWUSER)
	l.Add("", unix.SYS_CLOSE_RANGE, 0, math.MaxInt32, 0)
	// Each takes the lowest number that is free.
	l.Add("", unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0, new([2]int32))
	l.Add("", unix.SYS_SIGNALFD4, -1, new(uint64(1<<(unix.SIGTERM-1)|1<<(unix.SIGALRM-1))), 8, unix.SFD_CLOEXEC)
	l.Add("", unix.SYS_SETITIMER, unix.ITIMER_REAL, &unix.Itimerval{Value: unix.NsecToTimeval(int64(holderLife))}, 0)
	l.Add("", unix.SYS_OPENAT, unix.AT_FDCWD, config.State.Path(lenderFile), unix.O_RDWR|unix.O_CLOEXEC)
	l.Add("", unix.SYS_FCNTL, holderLock, unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: b.holderOffset, Len: 1})
	if round, err := planRound(config); err == nil {
		l.Continue(step.SequelOf(round))
		_ = l.Detach("") // only speed depends on it
	}
	Phase("start a holder of spares")
}

// planRound lists how the holder makes one spare, and then either makes the next or removes it and ends.
func planRound(config Config) (*step.List, error) {
	l, folder := step.NewList(48, false), boxspec.NewID()
	// The builder is given nothing of this box but what spareKey and layersIdentity cover.
	p := &planner{List: step.NewList(64, false), Config: Config{
		Spec: &boxspec.Spec{IDs: config.Spec.IDs}, Root: config.Root, Dir: config.State.Path(boxstore.ScratchDir, folder),
	}}
	const born, mapped, leashEnd, leash = holderLock + 1, holderLock + 2, holderLock + 3, holderLock + 4
	message, builderDir := step.NewMessage(folder+" "+layersIdentity(config.Root), spareFDs), new(step.Slot)
	*message.FD(spareLeash) = leash
	p.Add("", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self", unix.O_PATH|unix.O_CLOEXEC).Into(builderDir)
	p.Raise("", born)
	p.AwaitFor(lenderLife, []unix.PollFd{{Fd: mapped}})
	if err := p.buildSpare(message); err != nil {
		return nil, err
	}
	p.Send(holderOutlet, message)

	l.Add("", unix.SYS_CLOSE_RANGE, born, math.MaxInt32, 0)
	l.Add("", unix.SYS_EVENTFD2, 0, unix.EFD_CLOEXEC)
	l.Add("", unix.SYS_EVENTFD2, 0, unix.EFD_CLOEXEC)
	l.Add("", unix.SYS_PIPE2, new([2]int32), unix.O_CLOEXEC)
	l.Spawn("", unix.CLONE_NEWUSER|unix.CLONE_NEWNS|unix.CLONE_NEWNET|unix.CLONE_NEWIPC|unix.CLONE_VM|unix.CLONE_FILES, 0, p.List, new(step.Slot))
	l.AwaitFor(lenderLife, []unix.PollFd{{Fd: born}})
	if err := config.Spec.IDs.PlanWithin(l, config.Spec.IDs.Unchanged(), builderDir, "."); err != nil {
		return nil, err
	}
	l.Add("", unix.SYS_MKDIRAT, unix.AT_FDCWD, p.Dir, 0o700)
	l.Add("", unix.SYS_OPENAT, unix.AT_FDCWD, p.Dir, unix.O_DIRECTORY|unix.O_CLOEXEC).Into(message.FD(spareFolder))
	l.Add("", unix.SYS_FLOCK, message.FD(spareFolder), unix.LOCK_EX)
	l.Raise("", mapped)
	l.Add("", unix.SYS_WAIT4, -1, 0, 0, 0).TolerateAll() // a builder that failed has sent nothing
	l.Add("", unix.SYS_CLOSE_RANGE, leash, math.MaxInt32, 0)

	awaited := []unix.PollFd{{Fd: leashEnd}, {Fd: holderSignals}}
	l.AwaitFor(lenderLife, awaited)
	// A start that adopts the spare renames the folder too, and only one can.
	l.Add("", unix.SYS_RENAMEAT2, unix.AT_FDCWD, p.Dir, unix.AT_FDCWD, p.Dir+"~", 0).Tolerate(unix.ENOENT).Skipping(1)
	ending := step.NewList(24, false)
	ending.Add("", unix.SYS_CLOSE_RANGE, 0, math.MaxInt32, 0)
	for _, name := range kernelDirs { // which are made where the image has none
		ending.Add("", unix.SYS_UNLINKAT, unix.AT_FDCWD, p.Dir+"~/"+boxstore.UpperDir+"/"+name, unix.AT_REMOVEDIR).Tolerate(unix.ENOENT)
	}
	removeUntouched(ending, config.State, folder+"~")
	l.Continue(step.SequelOf(ending))
	l.SkipIfZero(&awaited[0].Revents, 1) // while anyone has this spare, no other may have its name
	l.Continue(step.SequelOf(l))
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
	for fd, kind := range [...]string{spareUsers: "user", spareNetwork: "net", spareIPC: "ipc", spareMounts: "mnt"} {
		p.Add("", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/ns/"+kind, unix.O_CLOEXEC).Into(message.FD(fd))
	}
	p.pivot()
	return nil
}

func (p *planner) joinSpare() {
	p.Add("join the spare's mount namespace", unix.SYS_SETNS, &p.box.mountNamespace, unix.CLONE_NEWNS)
}

// fetchSources goes back to the caller's mounts for them, since those may have changed since the spare was made.
func (p *planner) fetchSources() {
	if slices.ContainsFunc(p.mounts, func(m *attachment) bool { return m.Source != "" }) {
		p.Add("return to the host's files", unix.SYS_SETNS, &p.box.hostMounts, unix.CLONE_NEWNS)
		p.openSources()
		p.joinSpare()
	}
}
