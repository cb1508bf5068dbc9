package imagestore

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/state"
)

// A Draft is an image on its way into the store. Nothing of it shows before
// Publish, and the blobs and layers that it shares with other images stay put.
type Draft struct {
	w      *Writer
	id     string
	mapKey string
	dir    string
	turn   *os.File
}

// Draft waits for any other writer of the same image, and starts to add it,
// with its layers unpacked under mapKey. The sizes of its layers need not be known yet.
func (w *Writer) Draft(image Image, mapKey string) (*Draft, error) {
	claim, _ := json.Marshal(image)
	_, err := decodeRecord(image.ID, claim) // no digest becomes a path unchecked
	if err != nil {
		return nil, err
	}
	d := &Draft{w: w, id: image.ID, mapKey: mapKey}
	if d.dir, err = w.TempDir(); err != nil {
		return nil, err
	}
	if d.turn, err = w.lockImage(image.ID); err != nil {
		return nil, err
	}
	err = w.exclusively(func() error {
		if err := os.MkdirAll(w.claimsDir(), 0o700); err != nil {
			return err
		}
		return state.WriteFile(filepath.Join(w.claimsDir(), Hex(image.ID)+recordSuffix), claim)
	})
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close lets the next writer of the image go on.
func (d *Draft) Close() { d.turn.Close() }

// Blob returns where a blob is, or else where the caller must write it.
func (d *Draft) Blob(digest string) (path string, stored bool) {
	return d.place(d.w.BlobPath(digest))
}

// Layer returns where a layer's folder is, or else where the caller must make it.
func (d *Draft) Layer(layer Layer) (path string, stored bool) { return d.place(d.layerPath(layer)) }

func (d *Draft) layerPath(layer Layer) string {
	return filepath.Join(d.w.LayersDir(d.mapKey), layer.Folder)
}

func (d *Draft) place(final string) (path string, stored bool) {
	if _, err := os.Lstat(final); err == nil {
		return final, true
	}
	return d.staged(final), false
}

func (d *Draft) staged(final string) string { return filepath.Join(d.dir, filepath.Base(final)) }

// Publish makes the image, which the caller has verified, visible under names.
// Each step is durable before the next refers to it. An image that is already
// stored keeps its record, because boxes hold their locks on that very file.
func (d *Draft) Publish(image Image, names []Line) error {
	w := d.w
	if err := os.MkdirAll(w.LayersDir(d.mapKey), 0o700); err != nil {
		return err
	}
	content := []string{w.BlobPath(image.ID), w.BlobPath(image.Manifest)}
	for _, layer := range image.Layers {
		content = append(content, w.BlobPath(layer.Blob), d.layerPath(layer))
	}
	mark, record := w.markPath(d.id, d.mapKey), w.recordPath(d.id)
	encoded, _ := json.Marshal(image)
	encoded = append(encoded, '\n')
	if _, stored := d.place(record); !stored || !w.Unpacked(image, d.mapKey) || d.hasStaged() {
		if err := errors.Join(os.WriteFile(d.staged(record), encoded, 0o600), w.flush()); err != nil {
			return err
		}
	}
	return w.exclusively(func() error {
		if err := d.move(content...); err != nil {
			return err
		}
		if !d.storedInOtherFolders(image) {
			if err := errors.Join(os.WriteFile(mark, nil, 0o600), state.SyncDir(filepath.Dir(mark))); err != nil {
				return err
			}
		}
		// The record must not bring back names that a killed removal left.
		if err := w.editNames(slices.Clip); err != nil {
			return err
		}
		if path, stored := d.place(record); !stored && unix.Access(path, unix.F_OK) != nil { // removed while this waited for the lock
			if err := state.WriteFile(path, encoded); err != nil {
				return err
			}
		}
		if err := d.move(record); err != nil {
			return err
		}
		return w.addNames(names...)
	})
}

// storedInOtherFolders is true where an image was both pulled and built, with a
// layer that a build names by its diff id. The mark is about the record's folders.
func (d *Draft) storedInOtherFolders(image Image) bool {
	content, _ := os.ReadFile(d.w.recordPath(d.id))
	stored, err := decodeRecord(d.id, content)
	return err == nil && !slices.EqualFunc(stored.Layers, image.Layers, func(a, b Layer) bool { return a.Folder == b.Folder })
}

func (d *Draft) hasStaged() bool {
	names, _ := listDir(d.dir)
	return len(names) > 0
}

// move puts the staged files in place, unless another writer was first.
func (d *Draft) move(finals ...string) error {
	changed := map[string]bool{}
	for _, final := range finals {
		if _, stored := d.place(final); stored {
			continue
		}
		if err := unix.Renameat2(unix.AT_FDCWD, d.staged(final), unix.AT_FDCWD, final, unix.RENAME_NOREPLACE); err != nil {
			return &fs.PathError{Op: "publish", Path: final, Err: err}
		}
		changed[filepath.Dir(final)] = true
	}
	for dir := range changed {
		if err := state.SyncDir(dir); err != nil {
			return err
		}
	}
	return nil
}
