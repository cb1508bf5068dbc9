package sandbox

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kern/lib/boxstore"
	"kern/lib/step"
)

// maxNameFile is far above any real /etc/hosts of a box.
const maxNameFile = 1 << 20

// borrow finds the network of a running box, for --net container:NAME, and the files that name what is on it.
func (u *uplink) borrow(name string) error {
	store, err := boxstore.Open()
	if err != nil {
		return err
	}
	box, err := store.Find(name)
	if err != nil {
		return err
	}
	defer box.Close()
	if box.Spec.HostNet {
		return fmt.Errorf("box %s has the host's network; use --net host", name)
	}
	pidfd, err := box.OpenWorkload()
	if err != nil {
		return err
	}
	defer unix.Close(pidfd)
	root, err := OpenRoot(pidfd)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	u.nameFiles = map[string]string{}
	for _, path := range []string{"/etc/hosts", "/etc/resolv.conf"} {
		content, err := ReadIn(root, path, maxNameFile)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		u.nameFiles[path] = string(content)
	}

	l, network := step.NewList(2, false), new(step.Slot)
	l.Add(joinBox, unix.SYS_SETNS, pidfd, unix.CLONE_NEWUSER|unix.CLONE_NEWNET)
	l.Add(joinBox, unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/ns/net", unix.O_CLOEXEC).Into(network)
	if err := l.Run(); err != nil {
		return err
	}
	// Not the box's own user namespace, if it has only borrowed the network too.
	owner, err := unix.IoctlRetInt(int(*network), unix.NS_GET_USERNS)
	if err != nil {
		l.CloseSlots()
		return os.NewSyscallError("finding the owner of the network", err)
	}
	u.Namespaces = []int{owner, int(*network)}
	return nil
}
