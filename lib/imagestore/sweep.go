package imagestore

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"kern/lib/imagename"
	"kern/lib/state"
)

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
	notes, err := unneeded(w.compressedDir(), needed)
	if err != nil {
		return err
	}
	for _, blob := range append(blobs, notes...) {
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

// needed is the set of file names of the blobs, layers and marks of all images, names, writers and cached steps.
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
				needed[Hex(layer.Blob)], needed[layer.Folder], needed[compressedName(layer.DiffID)] = true, true, true
			}
		}
	}
	return needed, cmp.Or(w.neededByNames(needed), w.neededBySteps(needed))
}

// neededByNames adds the blobs of the names that arrived with another manifest than their image's first.
func (s Store) neededByNames(needed map[string]bool) error {
	names, err := s.Names()
	if err != nil {
		return err
	}
	for _, name := range names {
		if !imagename.IsDigest(name.Manifest) || !needed[Hex(name.ID)] || needed[Hex(name.Manifest)] {
			continue
		}
		content, err := os.ReadFile(s.BlobPath(name.Manifest))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		var manifest struct{ Layers []struct{ Digest string } }
		if json.Unmarshal(content, &manifest) != nil {
			continue // damaged, so the next pull had better fetch it again
		}
		needed[Hex(name.Manifest)] = true
		for _, layer := range manifest.Layers {
			needed[Hex(layer.Digest)] = true
		}
	}
	return nil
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
