package imagestore

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kern/lib/imagename"
)

func (s Store) compressedDir() string { return s.dir.Path("images", "compressed") }

func compressedName(diffID string) string { return Hex(diffID) + ".gzip" }

// Compressed returns the digest and the size that a layer had when a push last
// compressed it, if any. It takes a damaged note for a missing one, since a push can do without.
func (s Store) Compressed(diffID string) (digest string, size int64) {
	content, _ := os.ReadFile(filepath.Join(s.compressedDir(), compressedName(diffID)))
	if _, err := fmt.Sscanf(string(content), "%s %d\n", &digest, &size); err != nil || !imagename.IsDigest(digest) {
		return "", 0
	}
	return digest, size
}

// NoteCompressed stores what Compressed returns, for as long as an image has the layer.
func (s Store) NoteCompressed(diffID, digest string, size int64) error {
	if err := os.MkdirAll(s.compressedDir(), 0o700); err != nil {
		return err
	}
	return s.exclusively(func() error {
		return s.replace(filepath.Join(s.compressedDir(), compressedName(diffID)), fmt.Appendln(nil, digest, size))
	})
}

// Scratch returns an empty file on the store's file system, which is gone once it is closed.
func (s Store) Scratch() (*os.File, error) {
	return os.OpenFile(s.tempDir(), os.O_RDWR|unix.O_TMPFILE, 0o600)
}
