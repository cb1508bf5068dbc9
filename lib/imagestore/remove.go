package imagestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/boxstore"
	"kern/lib/state"
)

// A Removal is what Remove did for one reference.
type Removal struct {
	Untagged []string // full names
	Deleted  string   // the image's id, unless the image remains
	Err      error    // why it did neither
}

// Remove takes each name away, and an image with its last name or when the reference
// is an id. With force, an id may have several names, and an image in use may lose its
// last one. Sweep then frees the space.
func (w *Writer) Remove(refs []string, force bool) ([]Removal, error) {
	return w.remove(refs, force, false)
}

// RemoveDangling removes every image that has no name and is not in use.
func (w *Writer) RemoveDangling() ([]Removal, error) {
	ids, err := recordIDs(w.recordsDir())
	if err != nil {
		return nil, err
	}
	names, err := w.namesByImage()
	if err != nil {
		return nil, err
	}
	removals, err := w.remove(slices.DeleteFunc(ids, func(id string) bool { return len(names[id]) > 0 }), false, true)
	return slices.DeleteFunc(removals, func(r Removal) bool { return errors.Is(r.Err, ErrNotFound) }), err
}

func (s Store) namesByImage() (map[string][]Line, error) {
	all, err := s.Names()
	names := map[string][]Line{}
	for _, line := range all {
		names[line.ID] = append(names[line.ID], line)
	}
	return names, err
}

// removalsAtOnce share one look at the boxes and one write of the names. Each holds a descriptor.
const removalsAtOnce = 200

func (w *Writer) remove(refs []string, force, onlyDangling bool) (removals []Removal, err error) {
	for some := range slices.Chunk(refs, removalsAtOnce) {
		r := &remover{Writer: w, force: force, onlyDangling: onlyDangling, records: map[string]*os.File{}, untagged: map[Line]bool{}}
		done := make([]Removal, len(some))
		if err := w.exclusively(func() error { return r.removeAll(some, done) }); err != nil {
			return removals, err
		}
		removals = append(removals, done...)
	}
	return removals, nil
}

// A remover works while the store is locked.
type remover struct {
	*Writer
	force, onlyDangling bool

	// By the ids of images.
	records map[string]*os.File // locked, or nil if another process has it
	users   map[string]string   // a box's name
	names   map[string][]Line

	untagged map[Line]bool
}

func (r *remover) removeAll(refs []string, removals []Removal) error {
	defer func() {
		for _, record := range r.records {
			record.Close()
		}
	}()
	found := make([]Line, len(refs))
	for i, ref := range refs {
		found[i], removals[i].Err = r.lock(ref)
	}
	if len(r.records) == 0 {
		return nil
	}
	// A box is listed before its creator lets go of the record, so none is missed.
	boxes, err := boxstore.Store{State: r.dir}.List()
	if err != nil {
		return err
	}
	r.users = map[string]string{}
	for _, box := range slices.Backward(boxes) {
		r.users[box.Spec.ImageID] = box.Name
	}
	if r.names, err = r.namesByImage(); err != nil {
		return err
	}
	for i, ref := range refs {
		if removals[i].Err == nil {
			removals[i].Err = r.removeOne(ref, found[i], &removals[i])
		}
	}
	if slices.ContainsFunc(removals, func(removal Removal) bool { return removal.Deleted != "" }) {
		if err := state.SyncDir(r.recordsDir()); err != nil {
			return err
		}
	}
	return r.editNames(func(all []Line) []Line {
		return slices.DeleteFunc(all, func(line Line) bool { return r.untagged[line] })
	})
}

func (r *remover) lock(ref string) (Line, error) {
	found, err := r.find(ref)
	if _, tried := r.records[found.ID]; err != nil || tried {
		return found, err
	}
	record, err := tryLock(r.recordPath(found.ID), 0)
	if errors.Is(err, fs.ErrNotExist) {
		return found, notFound(ref)
	} else if err != nil && !errors.Is(err, unix.EAGAIN) {
		return found, err
	}
	r.records[found.ID] = record
	return found, nil
}

func (r *remover) removeOne(ref string, found Line, removal *Removal) error {
	record, exists := r.records[found.ID]
	user, hasUser := r.users[found.ID]
	names, inUse := r.names[found.ID], record == nil || hasUser
	switch byName := found.Image != ""; {
	case !exists || r.untagged[found]: // by an earlier reference
		return notFound(ref)
	case r.onlyDangling && (inUse || len(names) > 0):
		return nil
	case byName && (len(names) > 1 || inUse && r.force):
		r.names[found.ID] = slices.DeleteFunc(names, func(line Line) bool { return line == found })
		names = []Line{found}
	case hasUser:
		return fmt.Errorf("image %s is in use by %s; remove the boxes that 'kern ps -a -f ancestor=%s' lists", ref, user, ShortID(found.ID))
	case inUse:
		return fmt.Errorf("image %s is in use; stop and remove its boxes, or let its pull, push or save finish", ref)
	case len(names) > 1 && !r.force:
		return fmt.Errorf("image %s has %d names; remove them one by one, or add --force", ref, len(names))
	default:
		if err := os.Remove(record.Name()); err != nil {
			return err
		}
		record.Close()
		delete(r.records, found.ID)
		removal.Deleted = found.ID
	}
	for _, line := range names {
		removal.Untagged, r.untagged[line] = append(removal.Untagged, line.Image), true
	}
	return nil
}
