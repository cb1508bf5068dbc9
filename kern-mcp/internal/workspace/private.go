package workspace

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kern/lib/state"
	"kern/lib/tree"
)

// A Private folder holds one server's temporary files. It has a flock for as long as the server lives.
type Private struct{ path string }

func newPrivate() (*Private, error) {
	// /tmp is often in memory, and a workspace may grow by gigabytes.
	parent, err := resolve(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"))
	if err != nil {
		return nil, err
	}
	prefix := fmt.Sprintf("kern-mcp-%d-", os.Getuid())
	// It gets the name that others look for only once it is locked.
	draft, err := os.MkdirTemp(parent, "."+prefix)
	if err != nil {
		return nil, err
	}
	p := &Private{filepath.Join(parent, filepath.Base(draft)[1:])}
	if _, err = state.OpenLocked(draft, unix.LOCK_EX); err == nil {
		err = os.Rename(draft, p.path)
	}
	if err != nil {
		os.Remove(draft)
		return nil, err
	}
	go sweep(parent, prefix)
	return p, nil
}

// sweep removes the folders of servers that were killed.
func sweep(parent, prefix string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if ours, _ := filepath.Match(prefix+"[0-9]*", entry.Name()); !ours || !entry.IsDir() {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		if fd, err := state.OpenLocked(path, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			var stat unix.Stat_t
			if unix.Fstat(fd, &stat) == nil && int(stat.Uid) == os.Getuid() {
				_ = removeAll(path) // the next server tries again
			}
			unix.Close(fd)
		}
	}
}

// Path is the path of a file in the folder.
func (p *Private) Path(name string) string { return filepath.Join(p.path, name) }

// Folder makes a folder in it.
func (p *Private) Folder(name string) (string, error) {
	return p.Path(name), os.MkdirAll(p.Path(name), 0o755)
}

func (p *Private) remove() error { return removeAll(p.path) }

// removeAll also removes what a box has made read-only.
func removeAll(path string) error {
	_, err := tree.Remove(path)
	if err != nil {
		unlock(unix.AT_FDCWD, path)
		_, err = tree.Remove(path)
	}
	return err
}

func unlock(parent int, name string) {
	dir := openFolder(parent, name, 0o700)
	if dir == nil {
		return
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(0)
	for _, entry := range entries {
		if entry.IsDir() {
			unlock(int(dir.Fd()), entry.Name())
		}
	}
}

// openFolder follows no link. If the owner lacks any of the needed permissions, it gives back all three.
// It returns nil for a folder that has gone, or is another user's and closed.
func openFolder(parent int, name string, needed uint32) *os.File {
	pinned, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(pinned)
	var stat unix.Stat_t
	if unix.Fstat(pinned, &stat) == nil && stat.Mode&needed != needed {
		_ = unix.Chmod(fdPath(pinned), stat.Mode&^unix.S_IFMT|0o700) // the open tells
	}
	fd, err := unix.Openat(pinned, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), name)
}

func fdPath(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }
