package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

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
	spec.Disks, spec.Devices, spec.SecretFiles, spec.Net, spec.NetOf = nil, nil, nil, nil, ""
	config.Spec, config.filesOnly = &spec, new(step.Slot)
	if b, err = begin(&spec, config.State, spec.IDs, "", new(limit.Enforcer)); err == nil {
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

// ReadIn reads a file below a box's root. The box may have put anything there, so it must be a regular one of at most limit bytes.
func ReadIn(root int, path string, limit int64) ([]byte, error) {
	fd, err := OpenIn(root, path, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size > limit {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", path, limit>>20)
	}
	file, err := os.Open("/proc/self/fd/" + strconv.Itoa(fd))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, stat.Size))
}
