package sandbox

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/step"
)

const (
	createKeeper = "create the user namespace and an outer PID namespace"
	makePrivate  = "make every mount private"
)

// planKeeper lists what the keeper does up to the workload's end.
func (b *Box) planKeeper(prelude *step.List) *step.List {
	k := b.newKeeper()
	k.Spawn("create the PID namespace", unix.CLONE_NEWPID|unix.CLONE_VM|unix.CLONE_FILES, b.cgroupFD, prelude, b.pidfd())
	if b.spare != nil {
		b.netNamespace = step.Slot(b.spare.fds[spareNetwork])
		k.Raise("", b.uplink.made)
	} else if !b.foreignNet {
		b.planNetwork(k)
	}
	b.planWatch(k)
	k.Continue(&b.epilogue)

	unplanned := step.NewList(3, false)
	b.planCgroupRemoval(unplanned)
	unplanned.Raise("", b.ended)
	b.unplanned = unplanned
	b.epilogue.Store(unplanned)
	return k
}

// planNetwork is the keeper's job because it is slow, and the box can mount its root meanwhile.
func (b *Box) planNetwork(k *step.List) {
	k.Add("create the network namespace", unix.SYS_UNSHARE, unix.CLONE_NEWNET)
	socket := k.RaiseLoopback()
	k.Add("", unix.SYS_IOCTL, socket, unix.SIOCGSKNS).Into(&b.netNamespace)
	k.Raise("", b.networked)
	k.Raise("", b.uplink.made)
}

// planPrelude lists what the keeper's child can do before the image has been read.
func (b *Box) planPrelude(spec *boxspec.Spec) *step.List {
	size, kinds := 8, unix.CLONE_NEWNS|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS|unix.CLONE_NEWCGROUP
	if b.spare != nil {
		size, kinds = 40, kinds&^unix.CLONE_NEWIPC
	}
	l := step.NewList(size, timed)
	l.Add("", unix.SYS_SET_TID_ADDRESS, &b.settingUp)
	l.Add("create the mount, IPC, UTS and cgroup namespaces", unix.SYS_UNSHARE, kinds)
	l.Add(makePrivate, unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_PRIVATE, 0)
	l.Add("", unix.SYS_UMASK, 0)
	opening := l.Add("open /proc/self/ns/mnt", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/ns/mnt", unix.O_CLOEXEC).Into(&b.mountNamespace)
	if b.spare != nil {
		opening.Into(&b.hostMounts)
		b.mountNamespace = step.Slot(b.spare.fds[spareMounts])
		p := &planner{List: l, Config: Config{Spec: spec}, box: b}
		p.makeProc()
		p.joinSpare()
		p.mountProc()
	}
	l.Await("", b.planned)
	l.Continue(&b.setup)
	return l
}

// keeperFolderFD is where the keeper, and the sweeper after it, has the lock on the box's folder.
const keeperFolderFD = 1

// Own makes the keeper clear up the folder and name in config, however the
// launcher ends. Run does so too; call this first to cover the folder's creation.
func (b *Box) Own(config Config) {
	if b.epilogue.Load() == b.unplanned {
		b.epilogue.Store(b.planEpilogue(config))
	}
}

// planEpilogue lists what the keeper does once the workload has ended. It holds
// the mounts until the launcher has gone, so that no caller waits for the unmounting.
func (b *Box) planEpilogue(config Config) *step.List {
	k := step.NewList(40, false)
	if config.Rescue != nil {
		k.SkipIfZero(&b.watched[watchLauncher].Revents, 0)
		skip := len(k.Steps()) - 1
		config.Rescue(k)
		k.Steps()[skip].Skipping(uint8(len(k.Steps()) - skip - 1))
	}
	if config.NameLink != "" { // nobody can have taken the name while this holds the box's lock
		k.SkipIfZero(&b.hasName, 1)
		k.Add("", unix.SYS_UNLINKAT, unix.AT_FDCWD, config.NameLink, 0).Tolerate(unix.ENOENT, unix.EROFS, unix.EIO)
	}

	// Of the launcher's descriptors, keep only these five.
	const mountsFD, launcherFD = 0, 2
	k.Add("", unix.SYS_UNSHARE, unix.CLONE_FILES)
	k.Add("", unix.SYS_CLOSE_RANGE, 0, 2, 0)
	k.Add("", unix.SYS_DUP3, &b.mountNamespace, mountsFD, unix.O_CLOEXEC).Tolerate(unix.EBADF, unix.EINVAL)
	k.Add("", unix.SYS_DUP3, &b.folderFD, keeperFolderFD, unix.O_CLOEXEC).Tolerate(unix.EBADF)
	k.Add("", unix.SYS_DUP3, int(b.watched[watchLauncher].Fd), launcherFD, unix.O_CLOEXEC)
	closeAllBut(k, 3, int(b.released), int(b.ended))
	k.Raise("", b.ended)

	awaited := []unix.PollFd{{Fd: launcherFD, Events: unix.POLLIN}, {Fd: int32(b.released), Events: unix.POLLIN}}
	k.Add("", unix.SYS_PPOLL, awaited, len(awaited), 0, 0)
	k.Add("", unix.SYS_CLOSE, mountsFD).Tolerate(unix.EBADF)
	b.planCgroupRemoval(k)
	if config.filesOnly == nil {
		planRemoval(k, config.State, filepath.Base(config.Dir))
	}
	return k
}

// planCgroupRemoval leaves to kern gc whatever cannot be removed.
func (b *Box) planCgroupRemoval(k *step.List) {
	if group := b.limits.Group(); group != "" {
		k.Add("", unix.SYS_UNLINKAT, unix.AT_FDCWD, group.Leaf(), unix.AT_REMOVEDIR).TolerateAll()
		k.Add("", unix.SYS_UNLINKAT, unix.AT_FDCWD, string(group), unix.AT_REMOVEDIR).TolerateAll()
	}
}
