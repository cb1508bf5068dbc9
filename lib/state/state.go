// Package state locates the state directory and guards its format version.
package state

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Format is the version of the layout that this build reads and writes.
const Format = "1"

// Dir is the absolute, link-free path of the directory of durable state.
type Dir string

// Open returns the state directory, and creates it on first use.
func Open() (Dir, error) {
	path, err := Location()
	if err != nil {
		return "", err
	}
	if isReady(path) {
		return Dir(path), nil
	}
	format, err := os.ReadFile(filepath.Join(path, "format"))
	if errors.Is(err, fs.ErrNotExist) {
		format, err = []byte(Format), create(path)
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", fmt.Errorf("state directory: %w; set KERN_STATE_DIR to a folder that you can write to", err)
	}
	if found := strings.TrimSpace(string(format)); found != Format {
		return "", fmt.Errorf("state directory %s has format %q and this kern reads format %s; upgrade kern, or set KERN_STATE_DIR to another folder", path, found, Format)
	}
	return Dir(path), nil
}

// isReady finds in three system calls what is nearly always so: that path has no link in it, and has this format.
func isReady(path string) bool {
	fd, err := unix.Openat2(unix.AT_FDCWD, path+"/format", &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var content [16]byte
	n, err := unix.Read(fd, content[:])
	return err == nil && string(content[:n]) == Format+"\n"
}

// Path joins names to the directory.
func (d Dir) Path(names ...string) string {
	return filepath.Join(string(d), filepath.Join(names...))
}

// Location is where Open looks. It creates nothing.
func Location() (string, error) {
	if dir := os.Getenv("KERN_STATE_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	// The XDG specification says to disregard a relative path.
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "kern"), nil
	}
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, ".local/share/kern"), nil
	}
	return "", errors.New("no place for the state directory: HOME is not set; set it, or KERN_STATE_DIR")
}

func create(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return WriteFile(filepath.Join(path, "format"), []byte(Format+"\n"))
}

// OpenFile is os.Open without the attempt to poll, which no file of the state allows and which takes up to seven system calls.
func OpenFile(path string) (*os.File, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// ReadFile is os.ReadFile for the start path, which cannot afford an os.File for each small file.
func ReadFile(path string) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	return io.ReadAll(Reader{fd, path})
}

// A Reader reads a regular file by its descriptor.
type Reader struct {
	FD   int
	Path string // for errors
}

func (r Reader) Read(buffer []byte) (int, error) {
	n, err := unix.Read(r.FD, buffer)
	for err == unix.EINTR {
		n, err = unix.Read(r.FD, buffer)
	}
	if err != nil {
		return 0, &fs.PathError{Op: "read", Path: r.Path, Err: err}
	} else if n == 0 && len(buffer) > 0 {
		return 0, io.EOF
	}
	return n, nil
}

// WriteFile replaces the file at path durably, so that a reader, or a crash,
// finds either the old content or the new.
func WriteFile(path string, content []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		os.Remove(file.Name())
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir makes the entries of a directory durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Lock takes a flock on a folder, with unix.LOCK_SH or unix.LOCK_EX.
func Lock(path string, how int) (release func(), err error) {
	fd, err := OpenLocked(path, how)
	if err != nil {
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return func() {
		// Closing is not enough if a child that was forked meanwhile has the descriptor too.
		_ = unix.Flock(fd, unix.LOCK_UN)
		unix.Close(fd)
	}, nil
}

// OpenLocked opens a folder with a flock that lasts for as long as any process has the descriptor.
func OpenLocked(path string, how int) (int, error) {
	fd, err := unix.Open(path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.Flock(fd, how)
	}
	if err != nil {
		unix.Close(fd)
	}
	return fd, err
}
