// Package vdisk makes the scratch disks of profiles.
package vdisk

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/idmap"
)

// OnDisk reports whether the disk gets a file system of its own, and is not a tmpfs.
func OnDisk(disk boxspec.Disk) bool { return disk.Pool != "" && idmap.RealRoot() }

// Describe says what the disk is made as.
func Describe(disk boxspec.Disk) string {
	sized := disk.Target() + " as " + strconv.FormatInt(disk.Size>>20, 10) + " MiB of "
	switch {
	case OnDisk(disk):
		return sized + "ext4 on a loop device, in " + disk.Pool
	case disk.Pool != "":
		return sized + "tmpfs, in memory, since only root can use its pool"
	}
	return sized + "tmpfs, in memory"
}

// Make returns a detached mount of a new, empty ext4. Its image has no name, and
// its loop device clears itself, so both vanish with the mount however kern ends.
func Make(disk boxspec.Disk) (tree int, err error) {
	fd, err := unix.Open(disk.Pool, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return -1, &fs.PathError{Op: "create a file in", Path: disk.Pool, Err: err}
	}
	image := os.NewFile(uintptr(fd), disk.Pool)
	defer image.Close()
	if err := image.Truncate(disk.Size); err != nil {
		return -1, err
	}
	if err := format(image); err != nil {
		return -1, err
	}
	// Reserved now, so that a pool which fills up later cannot lose the box's writes.
	if err := unix.Fallocate(fd, 0, 0, disk.Size); err != nil {
		return -1, &fs.PathError{Op: "reserve the space in", Path: disk.Pool, Err: err}
	}
	loop, err := attach(fd)
	if err != nil {
		return -1, fmt.Errorf("%w; load the module loop, or give the vdisk the backend \"ram\"", err)
	}
	defer loop.Close()
	return mount(loop.Name())
}

func format(image *os.File) error {
	program, err := exec.LookPath("mkfs.ext4")
	if err != nil { // cron's PATH, for one, lacks it
		program = "/sbin/mkfs.ext4"
	}
	// Nothing outlives the box, so there is no use for a journal.
	mkfs := exec.Command(program, "-q", "-F", "-m", "0", "-O", "^has_journal", "-E", "nodiscard", "/proc/self/fd/3")
	mkfs.ExtraFiles = []*os.File{image}
	if said, err := mkfs.CombinedOutput(); err != nil {
		return fmt.Errorf("mkfs.ext4, of the package e2fsprogs, failed: %w %s", err, bytes.TrimSpace(said))
	}
	return nil
}

func attach(image int) (*os.File, error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	defer control.Close()
	for {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, os.NewSyscallError("finding a loop device", err)
		}
		loop, err := os.OpenFile("/dev/loop"+strconv.Itoa(number), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		err = unix.IoctlLoopConfigure(int(loop.Fd()), &unix.LoopConfig{Fd: uint32(image), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}})
		if err == nil {
			return loop, nil
		}
		if loop.Close(); err != unix.EBUSY { // which means that another took it first
			return nil, &fs.PathError{Op: "set up", Path: loop.Name(), Err: err}
		}
	}
}

func mount(device string) (tree int, err error) {
	context, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("opening ext4", err)
	}
	defer unix.Close(context)
	if err = unix.FsconfigSetString(context, "source", device); err == nil {
		err = unix.FsconfigSetFlag(context, "noinit_itable") // the image is all zeros already
	}
	if err == nil {
		err = unix.FsconfigCreate(context)
	}
	if err == nil {
		tree, err = unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	}
	if err != nil {
		return -1, &fs.PathError{Op: "mount", Path: device, Err: err}
	}
	// So that it starts as the tmpfs does: empty, and for any user.
	if err = unix.Unlinkat(tree, "lost+found", unix.AT_REMOVEDIR); err == nil {
		err = unix.Fchmodat(tree, ".", 0o1777, 0)
	}
	if err != nil {
		unix.Close(tree)
		return -1, &fs.PathError{Op: "prepare", Path: device, Err: err}
	}
	return tree, nil
}
