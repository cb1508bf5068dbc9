// Package boxstore owns the format of boxes in the state directory: their
// records, their names, and the locks that say which are alive.
package boxstore

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/state"
)

// Folders of the state directory. A box in ScratchDir exists only while it is
// alive, and anyone may delete what it leaves; moving a box there removes it.
const (
	DurableDir = "boxes"
	ScratchDir = "scratch"
	namesDir   = "names"
)

// Files of a box's folder.
const (
	SpecFile   = "box.json"
	StatusFile = "status"
	UpperDir   = "upper"
)

// ErrNotFound is wrapped by the error for a box that does not exist.
var ErrNotFound = errors.New("no such box")

// A Store is the boxes of one state directory.
type Store struct{ State state.Dir }

// Open returns the store of the caller's state directory.
func Open() (Store, error) {
	dir, err := state.Open()
	return Store{dir}, err
}

// A Box is a stored box, as it was when read.
type Box struct {
	Spec   boxspec.Spec
	Status Status
	Dir    string
	Store  Store

	// Name is the box's name or, if that leads to another box, its id.
	Name string

	statusFD int
}

// Path is the path of a file in the box's folder.
func (b *Box) Path(name string) string { return b.Dir + "/" + name }

// Find returns the box with this id, this name or an id that starts so, in that order. Close it after use.
func (s Store) Find(ref string) (*Box, error) {
	if boxspec.CheckName(ref, boxspec.MaxBoxName) == nil {
		id := s.resolve(ref)
		s.awaitListing(id)
		if box, err := s.read(id); box != nil || err != nil {
			return box, err
		}
		ids, err := s.ids()
		if err != nil {
			return nil, err
		}
		ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, ref) || len(ref) < minIDPrefix })
		if len(ids) > 1 {
			return nil, fmt.Errorf("the ids of %d boxes start with %s; give more digits", len(ids), ref)
		} else if len(ids) == 1 {
			if box, err := s.read(ids[0]); box != nil || err != nil {
				return box, err
			}
		}
	}
	return nil, fmt.Errorf("%w: %.80s; 'kern ps -a' lists them", ErrNotFound, ref)
}

// awaitListing waits for a box in the foreground that has its name but is not yet listed.
func (s Store) awaitListing(id string) {
	dir := string(s.State) + "/" + ScratchDir + "/" + id
	if fd, err := unix.Open(dir+"/"+StatusFile, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		_, _ = lock(fd, unix.F_OFD_SETLKW, unix.F_RDLCK, startingByte, 1) // failing, the box is not found
		unix.Close(fd)
	}
}

// minIDPrefix keeps a name such as "db" from matching an id by chance.
const minIDPrefix = 4

// List returns every box, newest first, and an error for any that is damaged. They need no Close.
func (s Store) List() (boxes []*Box, damage error) {
	for _, parent := range []string{DurableDir, ScratchDir} {
		ids, err := listDir(s.State.Path(parent))
		damage = errors.Join(damage, err)
		for _, id := range ids {
			box, err := s.readIn(parent, id)
			if damage = errors.Join(damage, err); box != nil {
				box.Close()
				boxes = append(boxes, box)
			}
		}
	}
	slices.SortFunc(boxes, func(a, b *Box) int { return b.Spec.Created.Compare(a.Spec.Created) })
	return boxes, damage
}

func (s Store) ids() ([]string, error) {
	durable, durableErr := listDir(s.State.Path(DurableDir))
	scratch, scratchErr := listDir(s.State.Path(ScratchDir))
	return append(durable, scratch...), cmp.Or(durableErr, scratchErr)
}

func (s Store) read(id string) (*Box, error) {
	if len(id) != boxspec.IDLength {
		return nil, nil
	}
	if box, err := s.readIn(DurableDir, id); box != nil || err != nil {
		return box, err
	}
	return s.readIn(ScratchDir, id)
}

// A DamageError is a box whose record cannot be read. Its files may still matter.
type DamageError struct {
	Dir string
	Err error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the record of the box in %s is damaged (%v); save what you need from there, then remove it with 'kern rm -f ID'", e.Dir, e.Err)
}

// readIn returns nil for a box that is not yet, or no longer, there.
func (s Store) readIn(parent, id string) (*Box, error) {
	box := &Box{Dir: string(s.State) + "/" + parent + "/" + id, Store: s}
	var err error
	if box.statusFD, err = unix.Open(box.Path(StatusFile), unix.O_RDONLY|unix.O_CLOEXEC, 0); err == unix.ENOENT || err == unix.ENOTDIR {
		return nil, nil
	} else if err != nil {
		return nil, &DamageError{box.Dir, err}
	}
	if err = box.readSpec(); err == nil {
		err = box.Refresh()
	}
	scratch := parent == ScratchDir
	if err != nil || scratch && !box.Status.Alive() {
		box.Close()
		if scratch || errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return nil, &DamageError{box.Dir, err}
	}
	if box.Name = box.Spec.Name; box.Name != id && s.resolve(box.Name) != id {
		box.Name = id
	}
	return box, nil
}

func (b *Box) readSpec() error {
	content, err := readFile(b.Path(SpecFile))
	if err != nil {
		return err
	}
	b.Spec = boxspec.Spec{}
	return json.Unmarshal(content, &b.Spec)
}

// Close releases the box's descriptor.
func (b *Box) Close() {
	unix.Close(b.statusFD)
	b.statusFD = -1
}

// readFile takes half the system calls of os.ReadFile, which counts over a thousand boxes.
func readFile(path string) ([]byte, error) {
	file, err := state.OpenFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content := bytes.NewBuffer(make([]byte, 0, 2048))
	_, err = content.ReadFrom(file)
	return content.Bytes(), err
}

func listDir(path string) ([]string, error) {
	fd, err := unix.Open(path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == unix.ENOENT {
		return nil, nil
	} else if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	dir := os.NewFile(uintptr(fd), path)
	defer dir.Close()
	return dir.Readdirnames(0)
}
