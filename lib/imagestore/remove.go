package imagestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
func (w *Writer) Remove(ref string, force bool) (removal Removal, err error) {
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
		case byName && (len(names) > 1 || inUse && force):
			names = []Line{found}
		case len(boxes) > 0:
			return fmt.Errorf("image %s is in use by %s; remove the boxes that 'kern ps -a -f ancestor=%s' lists", ref, boxes[0].Name, ShortID(found.ID))
		case inUse:
			return fmt.Errorf("image %s is in use; stop and remove its boxes, or let its pull finish", ref)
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

// Sweep takes every blob and layer that no image or draft needs out of the store.
func (w *Writer) Sweep() error { return w.exclusively(w.sweep) }

func (w *Writer) sweep() error {
	needed, err := w.needed()
	if err != nil {
		return err
	}
	blobs, err := unneeded(w.blobsDir(), needed)
	if err != nil {
		return err
	}
	for _, blob := range blobs {
		if err := w.delete(blob); err != nil {
			return err
		}
	}
	keys, err := listDir(w.LayersDir(""))
	for _, key := range keys {
		err = errors.Join(err, w.sweepLayers(w.LayersDir(key), needed))
	}
	return err
}

// sweepLayers only moves folders, so that none is ever seen half deleted.
func (w *Writer) sweepLayers(dir string, needed map[string]bool) error {
	paths, err := unneeded(dir, needed)
	if err != nil || len(paths) == 0 {
		return err
	}
	// A mark must be gone before any layer that it vouches for.
	var folders []string
	for _, path := range paths {
		if len(filepath.Base(path)) == FolderNameLength {
			folders = append(folders, path)
		} else if err := os.Remove(path); err != nil {
			return err
		}
	}
	if err := state.SyncDir(dir); err != nil {
		return err
	}
	trash, err := w.TempDir()
	if err != nil {
		return err
	}
	for _, folder := range folders {
		if err := os.Rename(folder, filepath.Join(trash, filepath.Base(folder))); err != nil {
			return err
		}
	}
	return state.SyncDir(dir)
}

// needed is the set of file names of the blobs, layers and marks of all images, writers and cached steps.
func (w *Writer) needed() (map[string]bool, error) {
	writers, err := listDir(w.tempDir())
	if err != nil {
		return nil, err
	}
	dirs, needed := []string{w.recordsDir()}, map[string]bool{}
	for _, folder := range writers {
		other := Writer{work: filepath.Join(w.tempDir(), folder)}
		dirs = append(dirs, other.claimsDir())
		held, err := listDir(other.heldDir())
		if err != nil {
			return nil, err
		}
		for _, name := range held {
			needed[name] = true
		}
	}
	for _, dir := range dirs {
		images, err := readRecords(dir)
		if err != nil {
			return nil, err
		}
		for _, image := range images {
			needed[Hex(image.ID)], needed[Hex(image.Manifest)] = true, true
			for _, layer := range image.Layers {
				needed[Hex(layer.Blob)], needed[layer.Folder] = true, true
			}
		}
	}
	return needed, w.neededBySteps(needed)
}

func unneeded(dir string, needed map[string]bool) ([]string, error) {
	names, err := listDir(dir)
	var paths []string
	for _, name := range names {
		if !needed[name] {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths, err
}
