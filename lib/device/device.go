// Package device decides which device nodes a box may be granted.
package device

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrRefused is in the error for a device that no box may have.
var ErrRefused = errors.New("no box may have it")

// Check follows the links in path, and returns the node that they lead to if a box may have it.
// It goes by the device's number, whatever the name, and never opens the node.
func Check(path string) (resolved string, err error) {
	var stat unix.Stat_t
	if resolved, err = filepath.EvalSymlinks(path); err == nil {
		err = unix.Lstat(resolved, &stat)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("device %s does not exist; connect it or load its driver, or correct the path", path)
	}
	if err != nil {
		return "", fmt.Errorf("device %s: %w", path, err)
	}
	major, minor := unix.Major(stat.Rdev), unix.Minor(stat.Rdev)
	danger := disk
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFBLK:
	case unix.S_IFCHR:
		if danger, err = dangerOf(major, minor); err != nil {
			return "", fmt.Errorf("cannot tell what device %s is: %w", path, err)
		}
	case unix.S_IFDIR:
		return "", fmt.Errorf("%s is a folder; name each device in it that the box needs", path)
	default:
		return "", fmt.Errorf("%s is not a device; share a file with -v", path)
	}
	if danger != "" {
		return "", fmt.Errorf("device %s (%d:%d) gives %s, so %w; leave it out", path, major, minor, danger, ErrRefused)
	}
	return resolved, nil
}
