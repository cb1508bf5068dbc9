package layer

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/layerfs"
	"kern/lib/tree"
)

// RemoveStubs deletes from an upper folder the mount points that a box had to
// create, for targets and for the files that every box gets, with their parents, unless it has put something there.
func RemoveStubs(upper string, below *layerfs.Stack, targets []string) error {
	var stubs []string
	for _, target := range append([]string{"/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}, targets...) {
		name, err := below.Resolve(target, nil)
		for ; err == nil; name = path.Dir(name) {
			var entry *layerfs.Entry
			if entry, err = below.Lstat(name); entry != nil {
				break
			}
			stubs = append(stubs, name)
		}
		if err != nil {
			return err
		}
	}
	root, err := unix.Open(upper, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	slices.Sort(stubs)
	for _, stub := range slices.Backward(stubs) {
		parent, err := tree.OpenBeneath(root, "."+path.Dir(stub), unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			continue
		}
		// What cannot be removed is not, or is no longer, a stub.
		var stat unix.Stat_t
		if name := path.Base(stub); unix.Unlinkat(parent, name, unix.AT_REMOVEDIR) == unix.ENOTDIR &&
			unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Size == 0 {
			_ = unix.Unlinkat(parent, name, 0)
		}
		unix.Close(parent)
	}
	return nil
}
