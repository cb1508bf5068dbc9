// Package state locates the state directory and guards its format version.
package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Format is the version of the layout that this build reads and writes.
const Format = "1"

// Dir is the absolute, link-free path of the directory of durable state.
type Dir string

// Open returns the state directory, and creates it on first use.
func Open() (Dir, error) {
	path, err := location()
	if err != nil {
		return "", err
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

// Path joins names to the directory.
func (d Dir) Path(names ...string) string {
	return filepath.Join(string(d), filepath.Join(names...))
}

func location() (string, error) {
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
