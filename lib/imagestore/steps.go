package imagestore

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/state"
)

// A Step is the cached result of a step of a build.
type Step struct {
	Layer   *Layer    `json:"layer,omitempty"` // nil if the step changed no file
	Created time.Time `json:"created"`
}

func (s Store) stepsDir() string { return s.dir.Path("images", "steps") }

// readStep takes a damaged file for a missing one, since a build can do without.
func (s Store) readStep(key string) (step Step, ok bool, err error) {
	content, err := os.ReadFile(filepath.Join(s.stepsDir(), key))
	if errors.Is(err, fs.ErrNotExist) {
		return step, false, nil
	}
	return step, json.Unmarshal(content, &step) == nil && (step.Layer == nil || !step.Layer.unsafe()), err
}

// CachedStep looks a key of hex digits up, and keeps the layer for as long as the writer lives.
func (w *Writer) CachedStep(key, mapKey string) (step Step, ok bool, err error) {
	err = w.exclusively(func() error {
		if step, ok, err = w.readStep(key); !ok {
			return err
		}
		_ = os.Chtimes(filepath.Join(w.stepsDir(), key), time.Time{}, time.Now()) // at worst it is forgotten early
		if step.Layer == nil {
			return nil
		}
		ok = unix.Access(filepath.Join(w.LayersDir(mapKey), step.Layer.Folder), unix.F_OK) == nil &&
			unix.Access(w.BlobPath(step.Layer.Blob), unix.F_OK) == nil
		return w.hold(*step.Layer)
	})
	return step, ok, err
}

// CacheSteps stores steps by their keys, once their layers, which the writer holds, are on disk.
func (w *Writer) CacheSteps(steps map[string]Step) error {
	dir, err := w.TempDir()
	if err != nil {
		return err
	}
	for key, step := range steps {
		content, _ := json.Marshal(step)
		err = cmp.Or(err, os.WriteFile(filepath.Join(dir, key), append(content, '\n'), 0o600))
	}
	if err := cmp.Or(err, os.MkdirAll(w.stepsDir(), 0o700), w.flush()); err != nil {
		return err
	}
	return w.exclusively(func() (err error) {
		for key := range steps {
			err = cmp.Or(err, os.Rename(filepath.Join(dir, key), filepath.Join(w.stepsDir(), key)))
		}
		return err
	})
}

// ForgetSteps drops the steps that no build has used since a time. Sweep then frees their layers.
func (w *Writer) ForgetSteps(since time.Time) error {
	return w.exclusively(func() error {
		keys, err := listDir(w.stepsDir())
		for _, key := range keys {
			path := filepath.Join(w.stepsDir(), key)
			if info, statErr := os.Lstat(path); statErr == nil && info.ModTime().Before(since) {
				err = cmp.Or(err, os.Remove(path))
			}
		}
		if err != nil || len(keys) == 0 {
			return err
		}
		return state.SyncDir(w.stepsDir())
	})
}

// neededBySteps adds the file names of the cached layers and their skeletons.
func (s Store) neededBySteps(needed map[string]bool) error {
	keys, err := listDir(s.stepsDir())
	for _, key := range keys {
		if step, ok, err := s.readStep(key); err != nil {
			return err
		} else if ok && step.Layer != nil {
			needed[Hex(step.Layer.Blob)], needed[step.Layer.Folder] = true, true
		}
	}
	return err
}
