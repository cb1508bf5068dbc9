package tree

import "golang.org/x/sys/unix"

// OpenInRoot opens a path as a process would whose root is the given folder.
func OpenInRoot(root int, path string, flags uint64) (fd int, err error) {
	how := unix.OpenHow{Flags: unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	// The kernel gives up on ".." if anything on the host is renamed or mounted meanwhile.
	for range 1000 {
		if fd, err = unix.Openat2(root, path, &how); err != unix.EAGAIN {
			break
		}
	}
	return fd, err
}

// OpenBeneath opens a relative path that has no link in it, unless flags let the last part be one.
func OpenBeneath(dir int, path string, flags uint64) (fd int, err error) {
	return unix.Openat2(dir, path, &unix.OpenHow{Flags: unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
}
