package boxstore

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/state"
	"kern/lib/tree"
)

// The functions here delete files of any of a box's users, so they run in the caller's mapped user namespace.

// Reclaim deletes a folder that Remove returned, once its files are unmounted.
func Reclaim(dir string) error {
	fd, err := state.OpenLocked(dir, unix.LOCK_EX)
	if err == unix.ENOENT { // its keeper, or a sweep, came first
		return nil
	} else if err != nil {
		return &os.PathError{Op: "lock", Path: dir, Err: err}
	}
	defer unix.Close(fd)
	_, err = tree.Remove(dir)
	return err
}

// Sweep deletes the scratch folders that nobody holds, and returns how many there were and their size.
func (s Store) Sweep() (count int, freed int64, err error) {
	ids, err := listDir(s.State.Path(ScratchDir))
	for _, id := range ids {
		dir := s.State.Path(ScratchDir, id)
		if fd, abandoned := takeAbandoned(dir); abandoned {
			size, removeErr := tree.Remove(dir)
			count, freed, err = count+1, freed+size, errors.Join(err, removeErr)
			unix.Close(fd)
		}
	}
	return count, freed, err
}

func takeAbandoned(dir string) (fd int, ok bool) {
	// Create locks a folder before it puts anything there, so an empty one may be only just made.
	if names, _ := listDir(dir); len(names) == 0 {
		if info, err := os.Stat(dir); err != nil || time.Since(info.ModTime()) < time.Minute {
			return -1, false
		}
	}
	fd, err := state.OpenLocked(dir, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return -1, false
	}
	// A spare's name passes to the next spare, so the folder that is locked may no longer be the one at dir.
	var locked, named unix.Stat_t
	if unix.Fstat(fd, &locked) != nil || unix.Stat(dir, &named) != nil || locked.Ino != named.Ino {
		unix.Close(fd)
		return -1, false
	}
	return fd, true
}

// Tidy readies for Sweep the boxes whose creation was cut short, and drops the names of boxes that are gone.
func (s Store) Tidy() error {
	ids, err := listDir(s.State.Path(DurableDir))
	for _, id := range ids {
		dir := s.State.Path(DurableDir, id)
		neverRan := func() bool {
			return unix.Access(dir+"/"+SpecFile, unix.F_OK) == unix.ENOENT && unix.Access(dir+"/"+UpperDir, unix.F_OK) == unix.ENOENT
		}
		if !neverRan() {
			continue
		}
		if fd, abandoned := takeAbandoned(dir); abandoned {
			if neverRan() {
				_, moveErr := s.condemn(dir)
				err = errors.Join(err, moveErr)
			}
			unix.Close(fd)
		}
	}
	return errors.Join(err, s.withNames(func() error {
		names, err := listDir(s.State.Path(namesDir))
		for _, name := range names {
			if !s.has(linkedID(s.nameLink(name))) {
				err = errors.Join(err, os.RemoveAll(s.nameLink(name)))
			}
		}
		return err
	}))
}
