// Package boxfiles gives a verb the files of a box, with the rights of all the box's users.
package boxfiles

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"kern/lib/boxroot"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/sandbox"
	"kern/lib/userns"
)

// With calls work, in the box's id map, with the root folder that open returns.
// The program runs twice for that, so whatever comes before must be repeatable.
func With(spec *boxspec.Spec, open func() (root int, err error), work func(root int) error) error {
	inherited := func() (int, error) {
		root, err := open()
		if err == nil {
			_, err = unix.FcntlInt(uintptr(root), unix.F_SETFD, 0)
		}
		return root, err
	}
	return userns.RunPrepared(spec.IDs.Caller, inherited, func(_ userns.Space, root int) error { return work(root) })
}

// Open returns the root folder of a box, with its mounts. A stopped box is
// mounted for the purpose, and cannot be started until the caller exits.
func Open(box *boxstore.Box) (root int, err error) {
	for root, err = openRunning(box); err != nil && box.HasJustEnded(); {
		root, err = openRunning(box)
	}
	if !errors.Is(err, boxstore.ErrNotRunning) {
		return root, err
	}
	folder, err := box.Pin()
	if errors.Is(err, boxstore.ErrAlive) {
		return -1, errors.New("box " + box.Name + " is between two runs; try again, or stop it first")
	} else if err != nil {
		return -1, err
	}
	// A box that can no longer start must still give up its files.
	spec := box.Spec
	spec.Mounts = slices.DeleteFunc(slices.Clone(spec.Mounts), func(mount boxspec.Mount) bool {
		gone := mount.Source != "" && unix.Access(mount.Source, unix.F_OK) == unix.ENOENT
		if gone {
			cli.Notice("%s no longer exists, so it is not mounted on %s", mount.Source, mount.Target)
		}
		return gone
	})
	return Mount(sandbox.Config{Spec: &spec, State: box.Store.State, Dir: box.Dir, FolderFD: folder})
}

// openRunning also holds the box's mount namespace until the caller exits, or its volumes would vanish when it ends.
func openRunning(box *boxstore.Box) (root int, err error) {
	pidfd, err := box.OpenWorkload()
	if err != nil {
		return -1, err
	}
	defer unix.Close(pidfd)
	// First, so that joining the box proves that the pid was still its own.
	if _, err := unix.Open("/proc/"+strconv.Itoa(box.Status.Workload.PID)+"/ns/mnt", 0, 0); err != nil {
		return -1, fmt.Errorf("cannot hold the mounts of box %s: %w", box.Name, err)
	}
	return sandbox.OpenRoot(pidfd)
}

// InMemory returns the devices of the file systems that last for only one run of a box.
func InMemory(spec *boxspec.Spec, root int) (devices []uint64) {
	inMemory := map[string]bool{"/dev": true, "/dev/shm": true, "/dev/mqueue": true} // /etc/hosts is a file of the first
	for _, mount := range spec.Mounts {
		inMemory[mount.Target] = mount.Source == "" && mount.Volume == ""
	}
	for target, volatile := range inMemory {
		if fd, err := sandbox.OpenIn(root, target, 0); err == nil {
			if stat := new(unix.Stat_t); volatile && unix.Fstat(fd, stat) == nil {
				devices = append(devices, stat.Dev)
			}
			unix.Close(fd)
		}
	}
	return devices
}

// Mount mounts a box's files until the caller exits.
func Mount(config sandbox.Config) (root int, err error) {
	if config.Root, err = boxroot.Reopen(config.State, config.Spec); err != nil {
		return -1, err
	}
	root, _, err = sandbox.Mount(config)
	return root, err
}
