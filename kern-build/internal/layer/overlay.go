package layer

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/boxstore"
	"kern/lib/diagnosis"
)

// An Overlay is a stack with a writable layer on top.
type Overlay struct {
	Dir     string // where to mount it
	Options string // relative to the folder of the layers
	Upper   string
}

// Overlay prepares one that is not yet mounted.
func (s *Store) Overlay(stack Stack) (Overlay, error) {
	dir, err := s.TempDir()
	if err != nil {
		return Overlay{}, err
	}
	near, _ := filepath.Rel(s.Dir(), dir) // both are absolute
	var lowers, folders = []string{}, []string{boxstore.UpperDir, "work"}
	for _, layer := range slices.Backward(stack) {
		lowers = append(lowers, layer.Folder)
	}
	if len(stack) == 0 {
		lowers, folders = append(lowers, near+"/empty"), append(folders, "empty")
	}
	for _, folder := range folders {
		err = cmp.Or(err, os.Mkdir(filepath.Join(dir, folder), 0o755))
	}
	o := Overlay{
		Dir: dir, Upper: filepath.Join(dir, boxstore.UpperDir),
		Options: fmt.Sprintf("userxattr,volatile,lowerdir=%s,upperdir=%s/%s,workdir=%[2]s/work", strings.Join(lowers, ":"), near, boxstore.UpperDir),
	}
	return o, cmp.Or(err, s.inheritRoot(o.Upper, stack))
}

// inheritRoot gives a layer's folder the mode and owner of the / below it, which no layer of Docker's changes.
func (s *Store) inheritRoot(folder string, below Stack) error {
	top, _ := s.Files(below).Lstat("/")
	return cmp.Or(unix.Lchown(folder, int(top.Stat.Uid), int(top.Stat.Gid)), unix.Chmod(folder, top.Stat.Mode&^unix.S_IFMT))
}

// Open mounts the overlay for as long as the descriptor of its root is open.
func (o Overlay) Open() (root int, err error) {
	if err := unix.Mount("overlay", o.Dir, "overlay", 0, o.Options); err != nil {
		return -1, diagnosis.Explain(diagnosis.Layers, fmt.Errorf("cannot mount the stage's layers: %w", err))
	}
	// With no room for its work folder, an overlay is mounted read-only and says nothing.
	if unix.Access(o.Dir, unix.W_OK) == unix.EROFS {
		root, err = -1, fmt.Errorf("cannot write to the stage's layers: %w", unix.ENOSPC)
	} else {
		root, err = unix.Open(o.Dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	return root, cmp.Or(err, unix.Unmount(o.Dir, unix.MNT_DETACH))
}
