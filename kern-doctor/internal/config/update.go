package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"kern/lib/state"
)

// update replaces the file with what change makes of it. A missing file is read as an empty one.
func update(path string, change func(f *File, exists bool) (string, error)) error {
	target, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		if link, err := os.Readlink(path); err == nil {
			return fmt.Errorf("%s is a link to %s, which does not exist; create that, or remove the link", path, link)
		}
		target, err = path, os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	// The lock is on the folder because each edit makes a new file.
	release, err := state.Lock(filepath.Dir(target), unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer release()

	f := parse(path, "")
	old, err := os.Stat(target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err != nil:
	case !old.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file; name one with --config", path)
	case unix.Access(target, unix.W_OK) != nil:
		err = fmt.Errorf("%s is read-only; make it writable, or name another file with --config", path)
	default:
		f, err = Read(path)
	}
	if err != nil {
		return err
	}
	text, err := change(f, old != nil)
	if err != nil {
		return err
	}
	if err := replace(target, text, old); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// replace writes a file in one step, with the owner and mode of the old one if there is one.
func replace(path, text string, old fs.FileInfo) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".kern-new-")
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err == nil && old != nil {
		owner := old.Sys().(*syscall.Stat_t)
		err = cmp.Or(file.Chown(int(owner.Uid), int(owner.Gid)), file.Chmod(old.Mode()))
	}
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		os.Remove(file.Name())
		return err
	}
	return state.SyncDir(filepath.Dir(path))
}
