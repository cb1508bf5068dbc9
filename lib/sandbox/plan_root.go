package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/boxstore"
	"kern/lib/step"
)

const (
	mountOverlay = "mount the overlay"
	checkOverlay = "write to the overlay"
)

// kernelDirs are mounted by path before the pivot, so they must be real folders.
var kernelDirs = []string{"dev", "proc", "sys"}

// mountRoot mounts the overlay and leaves it as the working folder.
func (p *planner) mountRoot() error {
	// Relative paths keep the user's folder names out of the mount options.
	target, err := filepath.Rel(p.Root.Dir, p.Dir)
	if err != nil {
		return err
	}
	lowers, err := p.lowerLayers()
	if err != nil {
		return err
	}
	options := "userxattr,lowerdir=" + strings.Join(lowers, ":")
	p.Add("enter "+p.Root.Dir, unix.SYS_CHDIR, p.Root.Dir)

	missingDirs := slices.DeleteFunc(slices.Clone(kernelDirs), func(name string) bool {
		entry, _ := p.Root.Files.Lstat("/" + name)
		return entry != nil && entry.IsDir()
	})
	switch {
	case !p.Spec.ReadOnly:
		options += p.makeUpper(target, missingDirs)
		// Without this, the end of a box whose files are thrown away would sync the whole disk.
		if !p.Spec.Durable() {
			options += ",volatile"
		}
	case len(lowers) < 2 || len(missingDirs) > 0 || p.mustCreate():
		p.Add("mount a tmpfs for the missing mount points", unix.SYS_MOUNT, "tmpfs", target, "tmpfs", 0, "mode=700")
		options += p.makeUpper(target, missingDirs)
	}
	if len(options) >= os.Getpagesize() {
		return fmt.Errorf("the image's %d layers are more than one mount can name; squash some", len(lowers))
	}
	p.Add(mountOverlay+" of "+p.Spec.RootName(), unix.SYS_MOUNT, "overlay", target, "overlay", 0, options)
	p.Add("enter the overlay", unix.SYS_CHDIR, target)
	if !p.Spec.ReadOnly { // with no room for its work folder, an overlay is mounted read-only and says nothing
		p.Add(checkOverlay, unix.SYS_FACCESSAT, unix.AT_FDCWD, ".", unix.W_OK).Tolerate(unix.EACCES, unix.EPERM)
	}
	return nil
}

// lowerLayers names a --rootfs folder by a descriptor, so that its path is never parsed as options.
func (p *planner) lowerLayers() ([]string, error) {
	if p.Root.Folder == "" {
		return p.Root.Layers, nil
	}
	// This reserves a number. The overlay takes only a folder opened in its own mount namespace.
	number, err := unix.FcntlInt(uintptr(p.box.planned), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	p.box.own = append(p.box.own, number)
	p.Add("", unix.SYS_DUP3, p.openHostPath("open "+p.Root.Folder, p.Root.Folder), number, unix.O_CLOEXEC)
	return append([]string{"/proc/self/fd/" + strconv.Itoa(number)}, p.Root.Layers...), nil
}

// makeUpper makes the writable layer in dir and returns the options that name it.
// Its mode and owner are those that the box sees on /.
func (p *planner) makeUpper(dir string, subdirs []string) (options string) {
	const what = "create the writable layer"
	upper := dir + "/" + boxstore.UpperDir
	top, _ := p.Root.Files.Lstat("/")
	uid, _ := p.Root.FileIDs.UIDs.Inside(top.Stat.Uid)
	gid, _ := p.Root.FileIDs.GIDs.Inside(top.Stat.Gid)
	// A box that is started again has these already.
	p.mkdir(what, dir+"/work", 0o700).Tolerate(unix.EEXIST)
	creation := p.mkdir(what, upper, top.Stat.Mode&^unix.S_IFMT).Tolerate(unix.EEXIST)
	if uid != 0 || gid != 0 {
		creation.Skipping(1)
		p.Add(what, unix.SYS_FCHOWNAT, unix.AT_FDCWD, upper, uid, gid, 0)
	}
	for _, name := range subdirs {
		p.mkdir(what, upper+"/"+name, 0o755).Tolerate(unix.EEXIST)
	}
	if p.Spec.Confinement.Nesting {
		p.shareDiskForNesting(dir)
	}
	return ",upperdir=" + upper + ",workdir=" + dir + "/work"
}

// NestedStateDir is where a box that may nest keeps kern's state, since an
// overlay cannot hold another's writable layer.
const NestedStateDir = "/var/lib/kern"

func (p *planner) shareDiskForNesting(dir string) {
	for _, mount := range p.mounts {
		if mount.origin == nestedState {
			mount.tree = new(step.Slot)
			p.mkdir(mount.what, dir+"/nested", 0o700).Tolerate(unix.EEXIST)
			p.Add(mount.what, unix.SYS_FCHOWNAT, unix.AT_FDCWD, dir+"/nested", p.Spec.Process.User.UID, p.Spec.Process.User.GID, 0)
			p.Add(mount.what, unix.SYS_OPEN_TREE, unix.AT_FDCWD, dir+"/nested", cloneOne).Into(mount.tree)
		}
	}
}
