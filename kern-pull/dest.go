package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"kern/kern-pull/internal/ingest"
	"kern/kern-pull/internal/unpack"
	"kern/lib/imagestore"
)

// checkDest refuses a folder in which anything could be overwritten.
func checkDest(dest string) error {
	entries, err := os.ReadDir(dest)
	if len(entries) > 0 {
		err = errors.New("it is not empty")
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--dest %s: %w; name a new or empty folder", dest, err)
	}
	return nil
}

// export copies an image that session has added, and which therefore cannot be swept away.
func export(session *ingest.Session, image imagestore.Image, dest string) error {
	if err := os.MkdirAll(dest, 0o755); err != nil {
		return err
	}
	// Again, since the download may have taken a while.
	if err := checkDest(dest); err != nil {
		return err
	}
	dest, err := filepath.Abs(dest)
	if err == nil {
		dest, err = filepath.EvalSymlinks(dest)
	}
	if err != nil {
		return err
	}
	var layers []string
	for _, layer := range slices.Backward(image.Layers) {
		layers = append(layers, filepath.Join(session.Store.LayersDir(session.Host.MapKey()), layer.Folder))
	}
	if err := unpack.Export(layers, dest, session.Host); err != nil {
		return fmt.Errorf("%w; the folder is incomplete, so delete it", err)
	}
	return nil
}
