// Package history keeps a record of each build.
package history

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/state"
)

// kept is how many builds are remembered.
const kept = 200

// The states of a build.
const (
	Running     = "running"
	Succeeded   = "succeeded"
	Failed      = "failed"
	Interrupted = "interrupted"
)

// A Build is what kern builds prints.
type Build struct {
	ID      string    `json:"id"`
	Status  string    `json:"status"`
	Started time.Time `json:"started_at"`
	Seconds float64   `json:"seconds"`
	Names   []string  `json:"names"`
	ImageID string    `json:"image_id"`
	File    string    `json:"file"`
	Context string    `json:"context"`
	Steps   int       `json:"steps"`
	Cached  int       `json:"cached_steps"`
	Error   string    `json:"error"`

	file *os.File
}

func dir(stateDir state.Dir) string { return stateDir.Path("builds", "history") }

// Begin records a build as running, which it is for as long as this process lives.
func (b *Build) Begin(stateDir state.Dir) (err error) {
	b.ID, b.Status, b.Started, b.Names = boxspec.NewID(), Running, time.Now().UTC(), append([]string{}, b.Names...)
	if err := os.MkdirAll(dir(stateDir), 0o700); err != nil {
		return err
	}
	old, _ := os.ReadDir(dir(stateDir))
	for _, entry := range old[:max(0, len(old)+1-kept)] {
		os.Remove(filepath.Join(dir(stateDir), entry.Name()))
	}
	name := b.Started.Format("20060102T150405.000000") + "-" + b.ID
	if b.file, err = os.OpenFile(filepath.Join(dir(stateDir), name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	return cmp.Or(unix.Flock(int(b.file.Fd()), unix.LOCK_EX), json.NewEncoder(b.file).Encode(b))
}

// End adds a second line to the record, which replaces the first.
func (b *Build) End(status string, cause error) error {
	if b.Status, b.Seconds = status, time.Since(b.Started).Round(time.Millisecond).Seconds(); cause != nil {
		b.Error = cause.Error()
	}
	return cmp.Or(json.NewEncoder(b.file).Encode(b), b.file.Close())
}

// List returns the builds, the latest first.
func List(stateDir state.Dir) ([]Build, error) {
	entries, err := os.ReadDir(dir(stateDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	builds := []Build{}
	for _, entry := range slices.Backward(entries) {
		if build, err := read(filepath.Join(dir(stateDir), entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		} else if build.ID != "" {
			builds = append(builds, build)
		}
	}
	return builds, nil
}

// read takes the last line that is whole: a full disk or a power cut can tear one.
func read(path string) (build Build, err error) {
	file, err := os.Open(path)
	if err != nil {
		return build, err
	}
	defer file.Close()
	alive := unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
	for lines := json.NewDecoder(file); lines.Decode(&build) == nil; {
	}
	if build.Status == Running && alive {
		build.Seconds = time.Since(build.Started).Round(time.Millisecond).Seconds()
	} else if build.Status == Running {
		build.Status = Interrupted
	}
	return build, nil
}
