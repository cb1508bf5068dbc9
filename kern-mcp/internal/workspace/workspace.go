// Package workspace keeps the one host folder that boxes share: it reads and writes
// files there whatever a box has made of them, and knows what has changed.
package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// Mount is where boxes see the workspace.
const Mount = "/workspace"

// A Workspace is safe for concurrent use.
type Workspace struct {
	Path    string // absolute, with no link in it
	Private *Private
	Cap     int64 // bytes by which it may grow, or 0 for any number

	root   *os.Root
	dir    *os.File
	mode   uint32 // the owner's permissions, as they were found
	device uint64

	busy sync.RWMutex // shared by writes and snapshots, so that neither a restore nor the end finds one half done

	mu       sync.Mutex
	index    *index // nil until it is first needed
	baseline int64
	listed   int64 // the sum of the files' sizes at that time, holes included
}

// Open takes the folder at path, which it creates if need be, or a temporary one if path is empty.
func Open(path string, growthCap int64) (w *Workspace, err error) {
	private, err := newPrivate()
	if err != nil {
		return nil, fmt.Errorf("making a temporary folder: %w; set TMPDIR to a folder that you can write to", err)
	}
	w = &Workspace{Private: private, Cap: growthCap}
	if path == "" {
		w.Path, err = private.Folder("workspace")
	} else {
		w.Path, err = admit(path, filepath.Dir(private.path))
	}
	if err == nil {
		err = w.open()
	}
	if err != nil {
		return nil, errors.Join(err, private.remove())
	}
	return w, nil
}

func (w *Workspace) open() (err error) {
	if w.root, err = os.OpenRoot(w.Path); err != nil {
		return fmt.Errorf("the workspace: %w", err)
	}
	if w.dir, err = w.root.Open("."); err != nil {
		return fmt.Errorf("the workspace: %w", err)
	}
	var stat unix.Stat_t
	err = unix.Fstat(w.fd(), &stat)
	w.mode, w.device = stat.Mode&0o700, stat.Dev
	return err
}

func (w *Workspace) fd() int { return int(w.dir.Fd()) }

// Check fails once the host has moved or removed the folder, since new boxes go by its path and all else by a descriptor.
func (w *Workspace) Check() error {
	opened, _ := w.dir.Stat()
	if named, _ := os.Lstat(w.Path); !os.SameFile(opened, named) {
		return errors.New("the workspace has been moved or removed on the host; put it back, or start the sandbox again")
	}
	return nil
}

// Close removes the private folder, and with it a temporary workspace. No box may be left, and no write begins after it.
func (w *Workspace) Close() error {
	w.busy.Lock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.index != nil {
		w.reopen()
	}
	return w.Private.remove()
}

// reopen undoes a box's chmod of the workspace itself.
func (w *Workspace) reopen() {
	var stat unix.Stat_t
	if unix.Fstat(w.fd(), &stat) == nil && stat.Mode&w.mode != w.mode {
		_ = unix.Fchmod(w.fd(), stat.Mode&^unix.S_IFMT|w.mode) // failing, so does whatever needs it
	}
}

// sync brings the index up to date. The caller holds the lock.
func (w *Workspace) sync() {
	w.reopen()
	if w.index != nil {
		w.index.update(w.fd())
		return
	}
	w.index = newIndex()
	w.index.update(w.fd())
	w.baseline, w.listed = w.index.used, w.index.top.size()
}

// Growth is by how many bytes the workspace has grown since it was first looked at.
func (w *Workspace) Growth() int64 { return w.GrowthWith(nil) }

// GrowthWith also counts what no event tells of open files: a write that is still under way, and a file with no name left.
func (w *Workspace) GrowthWith(open []unix.Stat_t) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sync()
	unseen := map[identity]int64{}
	for _, stat := range open {
		id := identity{stat.Dev, stat.Ino}
		if node, known := w.index.inodes[id]; known || stat.Nlink == 0 && stat.Dev == w.device {
			unseen[id] = max(0, stat.Blocks*512-node.bytes)
		}
	}
	growth := w.index.used - w.baseline
	for _, bytes := range unseen {
		growth += bytes
	}
	return growth
}

// Distrust makes the next look take in every file, whatever the events say.
func (w *Workspace) Distrust() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.index.distrusted = true
}

// LargestFile is the size of the largest file that the workspace has been seen to hold.
func (w *Workspace) LargestFile() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sync()
	return w.index.largest
}

// Free is the room on the workspace's file system, which is far cheaper to learn than its growth.
func (w *Workspace) Free() int64 {
	var fs unix.Statfs_t
	_ = unix.Fstatfs(w.fd(), &fs) // without it, growth is still measured now and then
	return int64(fs.Bfree) * fs.Bsize
}

// Names lists the top of the workspace.
func (w *Workspace) Names() ([]string, error) {
	dir, err := w.root.Open(".")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}
