// Package tree works on trees of files that a box has made, and that may be of any shape.
package tree

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxOpenDepth bounds the descriptors in use. Anything deeper is moved to the top and removed from there.
const maxOpenDepth = 64

// Remove removes path and all below it, following no link, and returns the
// bytes freed. Unlike os.RemoveAll it manages any depth.
func Remove(path string) (freed int64, err error) {
	var r remover
	if err := r.unlink(unix.AT_FDCWD, path); err == nil {
		return r.freed, nil
	}
	top, err := openDir(unix.AT_FDCWD, path)
	if err == nil {
		defer top.Close()
		r.top = int(top.Fd())
		for moved := -1; err == nil && moved != r.moved; {
			moved = r.moved
			if _, err = top.Seek(0, io.SeekStart); err == nil {
				err = r.empty(top, 0)
			}
		}
	}
	if err == nil {
		err = unix.Rmdir(path)
	}
	if err != nil && err != unix.ENOENT {
		return r.freed, &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	return r.freed, nil
}

type remover struct {
	top, moved int
	freed      int64
}

// unlink removes anything but a folder, for which it returns EISDIR.
func (r *remover) unlink(parent int, name string) error {
	var stat unix.Stat_t
	err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		err = unix.Unlinkat(parent, name, 0)
	}
	if err == unix.EISDIR || err == nil && stat.Nlink == 1 {
		r.freed += stat.Blocks * 512
	}
	if err == unix.ENOENT {
		return nil
	}
	return err
}

func (r *remover) empty(dir *os.File, depth int) error {
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		err = cmp.Or(err, r.remove(int(dir.Fd()), name, depth))
	}
	return err
}

func (r *remover) remove(parent int, name string, depth int) error {
	if err := r.unlink(parent, name); err != unix.EISDIR {
		return err
	}
	for depth == maxOpenDepth {
		r.moved++
		if err := unix.Renameat2(parent, name, r.top, strconv.Itoa(r.moved), unix.RENAME_NOREPLACE); err != unix.EEXIST {
			return err
		}
	}
	dir, err := openDir(parent, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := r.empty(dir, depth+1); err != nil {
		return err
	}
	return unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
}

func openDir(parent int, name string) (*os.File, error) {
	fd, err := unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
