package sandbox

import (
	"math"

	"golang.org/x/sys/unix"

	"kern/lib/step"
)

const (
	createKeeper = "create the user namespace and an outer PID namespace"
	makePrivate  = "make every mount private"
)

// planKeeper lists what the keeper does up to the workload's end.
func (b *Box) planKeeper() {
	k := step.NewList(16, b.timed)
	b.keeper = k
	k.Add("", unix.SYS_SET_TID_ADDRESS, &b.settingUp)
	// A signal to the launcher's group, or to its name, must leave the keeper to clear up.
	k.Add("", unix.SYS_SETPGID, 0, 0)
	k.Add("", unix.SYS_PRCTL, unix.PR_SET_NAME, "kern-keeper")
	k.Spawn("create the PID namespace", unix.CLONE_NEWPID|unix.CLONE_FILES, b.prelude, b.workloadFD())
	if !b.hostNet {
		b.planNetwork(k)
	}
	k.Add("", unix.SYS_PPOLL, &b.watched, len(b.watched), 0, 0)
	k.Add("", unix.SYS_PIDFD_SEND_SIGNAL, b.workloadFD(), int(unix.SIGKILL), 0, 0).Tolerate(unix.ESRCH)
	k.Add("", unix.SYS_WAIT4, -1, &b.status, 0, &b.usage)
	k.Continue(&b.epilogue)

	unplanned := step.NewList(1, false)
	unplanned.Raise("", b.ended)
	b.epilogue.Store(unplanned)
}

func (b *Box) workloadFD() *step.Slot { return (*step.Slot)(&b.watched[1].Fd) }

// planNetwork is the keeper's job because it is slow, and the box can mount its root meanwhile.
func (b *Box) planNetwork(k *step.List) {
	socket := new(step.Slot)
	loopback, _ := unix.NewIfreq("lo") // fails only for a long name
	loopback.SetUint16(unix.IFF_UP)
	k.Add("create the network namespace", unix.SYS_UNSHARE, unix.CLONE_NEWNET)
	k.Add("bring up loopback", unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0).Into(socket)
	k.Add("bring up loopback", unix.SYS_IOCTL, socket, unix.SIOCSIFFLAGS, loopback)
	k.Add("", unix.SYS_IOCTL, socket, unix.SIOCGSKNS).Into(&b.netNamespace)
	k.Raise("", b.networked)
}

// planPrelude lists what the keeper's child can do before anything is known of the box.
func (b *Box) planPrelude() {
	l := step.NewList(8, b.timed)
	b.prelude = l
	l.Add("", unix.SYS_SET_TID_ADDRESS, &b.settingUp)
	l.Add("create the mount, IPC, UTS and cgroup namespaces", unix.SYS_UNSHARE,
		unix.CLONE_NEWNS|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS|unix.CLONE_NEWCGROUP)
	l.Add(makePrivate, unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_PRIVATE, 0)
	l.Add("open /proc/self/ns/mnt", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/ns/mnt", unix.O_CLOEXEC).Into(&b.mountNamespace)
	l.Add("", unix.SYS_UMASK, 0)
	l.Await("", b.planned)
	l.Continue(&b.setup)
}

// planEpilogue lists what the keeper does once the workload has ended. It holds
// the mounts until the launcher has gone, so that no caller waits for the unmounting.
func (b *Box) planEpilogue(scratch *scratch) *step.List {
	const launcherFD, mountsFD, lockFD = 0, 1, 2
	k := step.NewList(28, false)
	k.Add("", unix.SYS_UNSHARE, unix.CLONE_FILES)
	k.Add("", unix.SYS_CLOSE_RANGE, 0, 2, 0)
	k.Add("", unix.SYS_DUP3, int(b.watched[0].Fd), launcherFD, unix.O_CLOEXEC)
	k.Add("", unix.SYS_DUP3, &b.mountNamespace, mountsFD, unix.O_CLOEXEC).Tolerate(unix.EBADF, unix.EINVAL)
	if scratch != nil {
		k.Add("", unix.SYS_DUP3, &scratch.lock, lockFD, 0).Tolerate(unix.EBADF, unix.EINVAL)
	}
	k.Add("", unix.SYS_CLOSE_RANGE, 3, int(b.ended)-1, 0)
	k.Add("", unix.SYS_CLOSE_RANGE, int(b.ended)+1, math.MaxInt32, 0)
	k.Raise("", b.ended)

	k.Add("", unix.SYS_PPOLL, &unix.PollFd{Fd: launcherFD, Events: unix.POLLIN}, 1, 0, 0)
	k.Add("", unix.SYS_CLOSE, mountsFD).Tolerate(unix.EBADF)
	if scratch != nil {
		scratch.planRemoval(k)
	}
	return k
}
