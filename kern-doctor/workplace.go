package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"kern/lib/boxstore"
	"kern/lib/state"
	"kern/lib/tree"
)

// A workplace stands in for the state directory, on the same file system, so that the real one is neither made nor changed.
type workplace struct{ stateDir, dir string }

func (w *workplace) open() (detail string, err error) {
	if w.stateDir, err = state.Location(); err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(w.stateDir, "format")); !errors.Is(err, fs.ErrNotExist) {
		if _, err := state.Open(); err != nil {
			return "", err
		}
	}
	parent, use := w.stateDir, "is writable"
	for _, err := os.Lstat(parent); errors.Is(err, fs.ErrNotExist); _, err = os.Lstat(parent) {
		parent, use = filepath.Dir(parent), "can be created"
	}
	var disk unix.Statfs_t
	if w.dir, err = os.MkdirTemp(parent, ".kern-doctor-"); err == nil {
		err = unix.Statfs(w.dir, &disk)
	}
	if err != nil {
		return "", fmt.Errorf("cannot write in %s: %w; set KERN_STATE_DIR to a folder that you can write to", parent, cmp.Or(errors.Unwrap(err), err))
	}
	// A box names its state directory without links.
	if real, err := filepath.EvalSymlinks(w.dir); err == nil {
		w.dir = real
	}
	return fmt.Sprintf("%s %s, with %s free", w.stateDir, use, units.BytesSize(float64(disk.Bavail)*float64(disk.Bsize))), w.checkFolders()
}

// checkFolders finds what 'sudo -E kern' leaves, which a box in the stand-in would not meet.
func (w *workplace) checkFolders() (lack error) {
	entries, _ := os.ReadDir(w.stateDir) // it need not exist
	for _, entry := range entries {
		path := filepath.Join(w.stateDir, entry.Name())
		if err := unix.Access(path, unix.W_OK); err != nil && entry.IsDir() && entry.Name() != "lost+found" && entry.Name()[0] != '.' {
			err = fmt.Errorf("cannot write in %s: %w; if kern made it under sudo, remove it as root, or set KERN_STATE_DIR to another folder", path, err)
			if entry.Name() == boxstore.ScratchDir {
				return err
			}
			lack = shortfall{err}
		}
	}
	return lack
}

// reword puts the state directory in place of its stand-in.
func (w *workplace) reword(message string) string {
	return strings.ReplaceAll(message, w.dir, w.stateDir)
}

func (w *workplace) remove() error {
	if w.dir == "" {
		return nil
	}
	// An overlay leaves a folder of mode 0. Whatever stays closed fails the removal.
	_ = filepath.WalkDir(w.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_, err := tree.Remove(w.dir)
	return err
}
