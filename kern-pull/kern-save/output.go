package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kern/kern-pull/internal/progress"
)

// writeTo has write fill the file at path, or stdout for "-".
func writeTo(path string, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	stdout, _ := os.Stdout.Stat()
	switch {
	case path == "-" || err == nil && os.SameFile(old, stdout):
		return stream(os.Stdout, write)
	case errors.Is(err, fs.ErrNotExist):
		err = replace(path, nil, write)
	case err == nil && old.Mode().IsRegular():
		var target string
		if target, err = filepath.EvalSymlinks(path); err == nil {
			err = replace(target, old, write)
		}
	case err == nil: // a pipe or a device, which must stay one
		var file *os.File
		if file, err = os.OpenFile(path, os.O_WRONLY|unix.O_NOCTTY, 0); err == nil {
			err = cmp.Or(stream(file, write), file.Close())
		}
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Op != "read" {
		err = failed.Err // without a temporary name, which would only mislead
	}
	if err != nil {
		return fmt.Errorf("saving to %s: %w", path, err)
	}
	return nil
}

func stream(file *os.File, write func(io.Writer) error) error {
	if progress.IsTerminal(file) {
		return errTerminal
	}
	// In a pipe of the usual size, the two ends mostly wait for each other.
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETPIPE_SZ, 1<<20)
	return write(file)
}

// replace puts a whole file at path, or changes nothing. old is what is there now, or nil.
func replace(path string, old fs.FileInfo, write func(io.Writer) error) error {
	dir, _ := filepath.Split(path)
	temp := dir + ".kern-save-" + rand.Text()
	defer os.Remove(temp)
	// A file without a name leaves nothing behind even after a kill, but NFS and FAT have none.
	file, err := os.OpenFile(dir+".", os.O_WRONLY|unix.O_TMPFILE, 0o600)
	named := errors.Is(err, unix.EOPNOTSUPP)
	if named {
		file, err = os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if old == nil {
		err = write(file)
	} else if err = write(&flusher{file: file}); err == nil {
		_ = file.Chmod(old.Mode().Perm()) // not every file system has modes
		err = file.Sync()                 // or a power cut could take both archives
	}
	if err == nil && !named {
		err = unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", file.Fd()), unix.AT_FDCWD, temp, unix.AT_SYMLINK_FOLLOW)
	}
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(temp, path)
}

// A flusher has the disk write while the archive is still being made, which leaves Sync little to wait for.
type flusher struct {
	file             *os.File
	written, flushed int64
}

func (f *flusher) Write(p []byte) (int, error) {
	const step = 8 << 20
	n, err := f.file.Write(p)
	if f.written += int64(n); f.written-f.flushed >= 2*step {
		_ = unix.SyncFileRange(int(f.file.Fd()), f.flushed, step, unix.SYNC_FILE_RANGE_WRITE) // Sync reports what fails
		f.flushed += step
	}
	return n, err
}
