// Package cachemount keeps the folders of RUN --mount=type=cache.
package cachemount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/imagestore"
	"kern/lib/state"
)

// Sharing says what to do if another step is using the folder.
type Sharing int

// The ways to share.
const (
	Shared  Sharing = iota
	Locked          // wait for it
	Private         // take another folder
)

func dir(stateDir state.Dir) string { return stateDir.Path("builds", "mounts") }

// Take returns the folder with a key of hex digits. If it is new, fill gets it first.
func Take(ctx context.Context, stateDir state.Dir, store *imagestore.Writer, key string, sharing Sharing, fill func(folder string) error) (folder string, release func(), err error) {
	for twin := 0; ; {
		place := filepath.Join(dir(stateDir), fmt.Sprint(key, ".", twin))
		if err := create(store, place, fill); err != nil {
			return "", nil, err
		}
		how := unix.LOCK_EX
		if sharing == Shared {
			how = unix.LOCK_SH
		}
		// Without waiting in the kernel, where Ctrl-C could not reach.
		lock, err := state.OpenLocked(place, how|unix.LOCK_NB)
		switch {
		case err == nil && isAt(lock, place):
			return filepath.Join(place, "data"), func() { unix.Close(lock) }, nil
		case err == nil: // pruned just now
			unix.Close(lock)
		case err == unix.EWOULDBLOCK && sharing == Private:
			twin++
		case err == unix.EWOULDBLOCK:
			select {
			case <-time.After(20 * time.Millisecond):
			case <-ctx.Done():
				return "", nil, context.Cause(ctx)
			}
		case err != unix.ENOENT:
			return "", nil, &fs.PathError{Op: "lock", Path: place, Err: err}
		}
	}
}

func isAt(fd int, path string) bool {
	var opened, named unix.Stat_t
	return unix.Fstat(fd, &opened) == nil && unix.Stat(path, &named) == nil && opened.Ino == named.Ino
}

func create(store *imagestore.Writer, place string, fill func(folder string) error) error {
	if _, err := os.Lstat(place); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft, err := store.TempDir()
	if err != nil {
		return err
	}
	data := filepath.Join(draft, "data")
	if err := cmp.Or(os.MkdirAll(filepath.Dir(place), 0o700), os.Mkdir(data, 0o755)); err != nil {
		return err
	} else if err := fill(data); err != nil {
		return err
	}
	if err := os.Rename(draft, place); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Prune removes the folders that no step is using, when the store is closed.
func Prune(stateDir state.Dir, store *imagestore.Writer) error {
	entries, _ := os.ReadDir(dir(stateDir))
	trash, err := store.TempDir()
	for _, entry := range entries {
		place := filepath.Join(dir(stateDir), entry.Name())
		if lock, lockErr := state.OpenLocked(place, unix.LOCK_EX|unix.LOCK_NB); lockErr == nil {
			if err == nil {
				err = os.Rename(place, filepath.Join(trash, entry.Name()))
			}
			unix.Close(lock)
		}
	}
	return err
}
