package imagestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/tree"
)

const workLock = "lock"

// A Writer changes the store. It must run in the caller's mapped user
// namespace, where it can delete the files of subordinate ids.
type Writer struct {
	Store
	work  string   // this writer's folder in the temporary area
	lock  *os.File // tells other writers that work is not abandoned
	freed int64

	announced   sync.Once // work is known to be on disk
	announceErr error

	flushing sync.RWMutex // see flush
	lost     sync.Once
	lostErr  error
}

// Write starts a writer, and reclaims what killed writers left. Files that
// cannot be deleted are reported to warn, since they harm no image.
func (s Store) Write(warn func(error)) (*Writer, error) {
	for _, dir := range []string{s.blobsDir(), s.recordsDir(), s.tempDir(), s.LayersDir("")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	w := &Writer{Store: s}
	var abandoned []*Writer
	err := s.exclusively(func() (err error) {
		if abandoned, err = s.adoptAbandoned(); err != nil {
			return err
		}
		if len(abandoned) > 0 {
			// Before this writer has a folder, so that it also works on a full disk.
			if err := abandoned[0].sweep(); err != nil {
				warn(err)
			}
		}
		return nil
	})
	for _, dead := range abandoned {
		if err := dead.discard(); err != nil {
			warn(err)
		}
		w.freed += dead.freed
	}
	if err != nil {
		return nil, err
	}
	return w, s.exclusively(func() (err error) {
		if w.work, err = os.MkdirTemp(s.tempDir(), ""); err == nil {
			w.lock, err = tryLock(filepath.Join(w.work, workLock), unix.O_CREAT)
		}
		return err
	})
}

// adoptAbandoned takes over the folders of writers that are gone, and drops their claims.
func (s Store) adoptAbandoned() ([]*Writer, error) {
	folders, err := listDir(s.tempDir())
	if err != nil {
		return nil, err
	}
	var adopted []*Writer
	for _, folder := range folders {
		dead := &Writer{Store: s, work: filepath.Join(s.tempDir(), folder)}
		dead.lock, err = tryLock(filepath.Join(dead.work, workLock), unix.O_CREAT)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return adopted, err
		}
		adopted = append(adopted, dead)
		if err := errors.Join(os.RemoveAll(dead.claimsDir()), os.RemoveAll(dead.heldDir())); err != nil {
			return adopted, err
		}
	}
	return adopted, nil
}

func (w *Writer) claimsDir() string { return filepath.Join(w.work, "claims") }

// TempDir makes a folder on the store's file system that lasts until Close.
func (w *Writer) TempDir() (string, error) { return os.MkdirTemp(w.work, "") }

// Close deletes the writer's temporary files, and with them whatever it removed from the store.
func (w *Writer) Close() error {
	defer w.keepReserve()
	return w.discard()
}

func (w *Writer) discard() error {
	defer w.lock.Close()
	names, err := listDir(w.work)
	var paths []string
	for _, name := range names {
		if name != workLock {
			paths = append(paths, filepath.Join(w.work, name))
		}
	}
	if err = errors.Join(err, w.delete(paths...)); err != nil {
		return fmt.Errorf("cannot reclaim %s (%w); if your subordinate ids have changed, have root delete it", w.work, err)
	}
	return w.exclusively(func() error { return os.RemoveAll(w.work) })
}

func (w *Writer) delete(paths ...string) error {
	freed, err := tree.Remove(paths...)
	w.freed += freed
	return err
}

// Freed is the number of bytes that the writer has deleted.
func (w *Writer) Freed() int64 { return w.freed }
