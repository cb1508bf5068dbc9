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

// A Removal is what Remove did.
type Removal struct {
	Untagged []string // full names
	Deleted  string   // the image's id, unless the image remains
}

// Remove takes a name away, and the image with its last name or when ref is an
// id. With force, an id may have several names, and an image in use may lose its
// last one. Sweep then frees the space.
func (w *Writer) Remove(ref string, force bool) (Removal, error) { return w.remove(ref, force, false) }

// RemoveDangling removes every image that has no name and is not in use, and returns their ids.
func (w *Writer) RemoveDangling() (deleted []string, err error) {
	ids, err := recordIDs(w.recordsDir())
	if err != nil {
		return nil, err
	}
	names, err := w.Names()
	if err != nil {
		return nil, err
	}
	named := map[string]bool{}
	for _, line := range names {
		named[line.ID] = true
	}
	for _, id := range slices.DeleteFunc(ids, func(id string) bool { return named[id] }) {
		if removal, err := w.remove(id, false, true); err != nil && !errors.Is(err, ErrNotFound) {
			return deleted, err
		} else if removal.Deleted != "" {
			deleted = append(deleted, id)
		}
	}
	return deleted, nil
}

func (w *Writer) remove(ref string, force, onlyDangling bool) (removal Removal, err error) {
	err = w.exclusively(func() error {
		found, err := w.find(ref)
		if err != nil {
			return err
		}
		record, err := tryLock(w.recordPath(found.ID), 0)
		inUse := errors.Is(err, unix.EAGAIN)
		if errors.Is(err, fs.ErrNotExist) {
			return notFound(ref)
		} else if err == nil {
			defer record.Close()
		} else if !inUse {
			return err
		}
		// A box is listed before its creator lets go of the record, so none is missed.
		boxes, err := boxstore.Store{State: w.dir}.List()
		if err != nil {
			return err
		}
		boxes = slices.DeleteFunc(boxes, func(box *boxstore.Box) bool { return box.Spec.ImageID != found.ID })
		inUse = inUse || len(boxes) > 0
		names, err := w.Names()
		if err != nil {
			return err
		}
		names = slices.DeleteFunc(names, func(line Line) bool { return line.ID != found.ID })

		switch byName := found.Image != ""; {
		case onlyDangling && (inUse || len(names) > 0):
			return nil
		case byName && (len(names) > 1 || inUse && force):
			names = []Line{found}
		case len(boxes) > 0:
			return fmt.Errorf("image %s is in use by %s; remove the boxes that 'kern ps -a -f ancestor=%s' lists", ref, boxes[0].Name, ShortID(found.ID))
		case inUse:
			return fmt.Errorf("image %s is in use; stop and remove its boxes, or let its pull, push or save finish", ref)
		case len(names) > 1 && !force:
			return fmt.Errorf("image %s has %d names; remove them one by one, or add --force", ref, len(names))
		default:
			if err := errors.Join(os.Remove(record.Name()), state.SyncDir(w.recordsDir())); err != nil {
				return err
			}
			removal.Deleted = found.ID
		}
		for _, line := range names {
			removal.Untagged = append(removal.Untagged, line.Image)
		}
		return w.editNames(func(all []Line) []Line {
			return slices.DeleteFunc(all, func(line Line) bool { return slices.Contains(names, line) })
		})
	})
	return removal, err
}
