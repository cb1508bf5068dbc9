package sandbox

import (
	"fmt"

	"golang.org/x/sys/unix"

	"kern/lib/limit"
	"kern/lib/procfs"
	"kern/lib/step"
	"kern/lib/tree"
)

// OpenRoot returns a descriptor of the root folder of the running box whose PID 1
// is pidfd. /proc/PID/root would not do, since PID 1 may have called chroot.
func OpenRoot(pidfd int) (int, error) {
	root := new(step.Slot)
	l := step.NewList(2, false)
	l.Add(joinBox, unix.SYS_SETNS, pidfd, unix.CLONE_NEWUSER|unix.CLONE_NEWNS)
	l.Add("open the box's root", unix.SYS_OPENAT, unix.AT_FDCWD, "/", unix.O_PATH|unix.O_CLOEXEC).Into(root)
	if err := l.Run(); err != nil {
		return -1, err
	}
	return int(*root), nil
}

// OpenProc returns the /proc of the running box whose PID 1 is pidfd.
func OpenProc(pidfd int) (procfs.Dir, error) {
	root, err := OpenRoot(pidfd)
	if err != nil {
		return 0, err
	}
	defer unix.Close(root)
	var fs unix.Statfs_t
	proc, err := unix.Openat(root, "proc", unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("cannot open the box's /proc: %w", err)
	}
	if unix.Fstatfs(proc, &fs) != nil || fs.Type != unix.PROC_SUPER_MAGIC {
		unix.Close(proc)
		return 0, fmt.Errorf("the box has replaced its /proc")
	}
	return procfs.Dir(proc), nil
}

// Mount sets up the files of a box and runs nothing in it. They stay mounted
// until the box is closed, or the caller exits.
func Mount(config Config) (root int, b *Box, err error) {
	spec := *config.Spec
	spec.HostNet, spec.Sysctls, spec.Secrets, spec.Init, spec.Process.Terminal = false, nil, nil, false, false
	spec.Disks, spec.Devices, spec.Net = nil, nil, nil
	config.Spec, config.filesOnly = &spec, new(step.Slot)
	if b, err = begin(&spec, new(limit.Enforcer)); err == nil {
		b, err = b.start(config)
	}
	if err != nil {
		return -1, nil, err
	}
	if !b.AwaitStart() {
		defer b.Close()
		return -1, nil, b.Wait().Err
	}
	if outcome := b.Wait(); outcome.Code != 0 {
		b.Close()
		return -1, nil, fmt.Errorf("mounting the box's files was cut short by signal %d", outcome.Code-128)
	}
	return int(*config.filesOnly), b, nil
}

// OpenIn opens a path below a box's root as a process in the box would, with O_PATH and the given flags.
func OpenIn(root int, path string, flags uint64) (fd int, err error) {
	return tree.OpenInRoot(root, path, unix.O_PATH|flags)
}
