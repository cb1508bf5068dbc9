// Package layerfs reads a stack of layer folders as overlayfs would show it, without mounting it.
package layerfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/state"
)

// OpaqueXattr, set to "y", marks a folder that hides its namesakes in lower layers.
const OpaqueXattr = "user.overlay.opaque"

// maxLinks is the kernel's limit on links followed in one path.
const maxLinks = 40

// A Stack is a set of layers that no longer change. It is not safe for concurrent use.
type Stack struct {
	entries map[string]*Entry // by link-free path; nil for a path known to be absent
}

// An Entry is a file as the stack shows it.
type Entry struct {
	Stat  unix.Stat_t
	Layer string // the highest layer that holds it

	merged []string // for a folder, the layers whose entries show in it, highest first
}

// IsDir reports whether the entry is a folder.
func (e *Entry) IsDir() bool { return e.Stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsLink reports whether the entry is a symbolic link.
func (e *Entry) IsLink() bool { return e.Stat.Mode&unix.S_IFMT == unix.S_IFLNK }

// IsWhiteout reports whether a file of a layer is the mark of a deletion.
func IsWhiteout(stat *unix.Stat_t) bool {
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0
}

// New stacks the folders in layers, highest first.
func New(layers []string) *Stack {
	root := &Entry{merged: layers}
	root.Stat.Mode = unix.S_IFDIR | 0o755
	if len(layers) > 0 {
		root.Layer = layers[0]
		_ = unix.Stat(root.Layer, &root.Stat) // a missing layer shows in every later lookup
	}
	return &Stack{entries: map[string]*Entry{"/": root}}
}

// Lstat returns the entry at a clean, absolute path, or nil if there is none.
// It follows no link, so nothing exists below one.
func (s *Stack) Lstat(name string) (*Entry, error) {
	if entry, known := s.entries[name]; known {
		return entry, nil
	}
	parent, err := s.Lstat(path.Dir(name))
	if err != nil || parent == nil {
		return nil, err
	}
	var entry *Entry
	for i, layer := range parent.merged {
		found := Entry{Layer: layer}
		if err := unix.Lstat(layer+name, &found.Stat); err == unix.ENOENT {
			continue
		} else if err != nil {
			return nil, &fs.PathError{Op: "lstat", Path: name, Err: err}
		}
		if entry == nil && !IsWhiteout(&found.Stat) {
			entry = &found
		}
		if !found.IsDir() {
			break
		}
		entry.merged = append(entry.merged, layer)
		if i+1 < len(parent.merged) && IsOpaque(layer+name) {
			break
		}
	}
	s.entries[name] = entry
	return entry, nil
}

// IsOpaque reports whether a layer's folder hides those below it.
func IsOpaque(dir string) bool {
	var value [1]byte
	n, err := unix.Lgetxattr(dir, OpaqueXattr, value[:])
	return err == nil && n == 1 && value[0] == 'y'
}

// Names lists a folder, given by a clean, absolute path. It is empty for anything else.
func (s *Stack) Names(dir string) ([]string, error) {
	entry, err := s.Lstat(dir)
	if entry == nil {
		return nil, err
	}
	var names []string
	for _, layer := range entry.merged {
		files, err := os.ReadDir(layer + dir)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if shown, err := s.Lstat(path.Join(dir, file.Name())); err != nil {
				return nil, err
			} else if shown != nil && shown.Layer == layer {
				names = append(names, file.Name())
			}
		}
	}
	return names, nil
}

// Resolve follows the links in name as a process whose root is the stack would,
// and returns a clean, absolute path. The path need not exist. Links are left
// alone at the paths for which covered, if given, is true.
func (s *Stack) Resolve(name string, covered func(path string) bool) (string, error) {
	resolved, rest := "/", name
	for links := 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, part)
		var entry *Entry
		if covered == nil || !covered(next) {
			var err error
			if entry, err = s.Lstat(next); err != nil {
				return "", err
			}
		}
		if entry == nil || !entry.IsLink() {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "resolve", Path: name, Err: unix.ELOOP}
		}
		target, err := os.Readlink(entry.Layer + next)
		if err != nil {
			return "", err
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = target + "/" + rest
	}
	return resolved, nil
}

// ReadFile returns the content of a regular file of at most limit bytes.
func (s *Stack) ReadFile(name string, limit int64) ([]byte, error) {
	resolved, err := s.Resolve(name, nil)
	if err != nil {
		return nil, err
	}
	entry, err := s.Lstat(resolved)
	switch {
	case err != nil:
		return nil, err
	case entry == nil:
		err = unix.ENOENT
	case entry.Stat.Mode&unix.S_IFMT != unix.S_IFREG:
		err = errors.New("not a regular file")
	case entry.Stat.Size > limit:
		err = unix.EFBIG
	}
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	fd, err := unix.Open(entry.Layer+resolved, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	content := make([]byte, entry.Stat.Size)
	_, err = io.ReadFull(state.Reader{FD: fd, Path: name}, content)
	return content, err
}
