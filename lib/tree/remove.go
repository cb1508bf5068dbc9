// Package tree works on trees of files that a box has made, and that may be of any shape.
package tree

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxOpenDepth bounds the descriptors in use. Anything deeper is moved to the top and removed from there.
const maxOpenDepth = 64

// Remove removes each path and all below it, following no link, and returns the
// bytes freed. Unlike os.RemoveAll it manages any depth, and empties folders side by side.
func Remove(paths ...string) (freed int64, err error) {
	all := &removal{threads: SpareThreads()}
	work := Crew{Threads: all.threads}
	for _, path := range paths {
		work.Do(func() error { return (&remover{removal: all}).removeTop(path) })
	}
	err = work.Wait()
	return all.freed.Load(), err
}

type removal struct {
	threads *Threads
	freed   atomic.Int64
}

// A remover removes one tree.
type remover struct {
	*removal
	top   int
	moved atomic.Int64
}

func (r *remover) removeTop(path string) error {
	if err := r.unlink(unix.AT_FDCWD, path); err == nil {
		return nil
	}
	top, err := openDir(unix.AT_FDCWD, path)
	if err == nil {
		defer top.Close()
		r.top = int(top.Fd())
		for moved := int64(-1); err == nil && moved != r.moved.Load(); {
			moved = r.moved.Load()
			if _, err = top.Seek(0, io.SeekStart); err == nil {
				err = r.empty(top, 0)
			}
		}
	}
	if err == nil {
		err = unix.Rmdir(path)
	}
	if unlessGone(err) != nil {
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	return nil
}

// unlink removes anything but a folder, for which it returns EISDIR.
func (r *remover) unlink(parent int, name string) error {
	var stat unix.Stat_t
	err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		err = unix.Unlinkat(parent, name, 0)
	}
	if err == unix.EISDIR || err == nil && stat.Nlink == 1 {
		r.freed.Add(stat.Blocks * 512)
	}
	return unlessGone(err)
}

// unlessGone drops the error for what someone else has removed meanwhile.
func unlessGone(err error) error {
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func (r *remover) empty(dir *os.File, depth int) error {
	names, err := dir.Readdirnames(0)
	return cmp.Or(err, r.removeAll(int(dir.Fd()), names, depth))
}

// fewNames are not worth another thread.
const fewNames = 64

// removeAll shares out even one folder's files, since much of the kernel's work on each is outside the folder's lock.
func (r *remover) removeAll(dir int, names []string, depth int) error {
	work := Crew{Threads: r.threads}
	for ; len(names) > fewNames; names = names[fewNames:] {
		some := names[:fewNames]
		work.Do(func() error { return r.removeAll(dir, some, depth) })
	}
	for _, name := range names {
		if err := r.unlink(dir, name); err == unix.EISDIR {
			work.Do(func() error { return unlessGone(r.removeDir(dir, name, depth)) })
		} else {
			work.Note(err)
		}
	}
	return work.Wait()
}

func (r *remover) removeDir(parent int, name string, depth int) error {
	for depth == maxOpenDepth {
		if err := unix.Renameat2(parent, name, r.top, strconv.FormatInt(r.moved.Add(1), 10), unix.RENAME_NOREPLACE); err != unix.EEXIST {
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
