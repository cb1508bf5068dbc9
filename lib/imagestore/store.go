package imagestore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/imagename"
	"kern/lib/state"
)

// ErrNotFound is wrapped by the error for an image that the store does not hold.
var ErrNotFound = errors.New("no such image")

const recordSuffix = ".json"

// A Store is the images of one state directory.
type Store struct{ dir state.Dir }

// Open returns the store in dir.
func Open(dir state.Dir) Store { return Store{dir} }

// LayersDir is the folder of the layers that were unpacked under the id map with this key.
func (s Store) LayersDir(mapKey string) string { return s.dir.Path("layers", mapKey) }

// BlobPath is the file of the blob with a digest that imagename.IsDigest accepts.
func (s Store) BlobPath(digest string) string { return s.blobsDir() + "/" + Hex(digest) }

func (s Store) blobsDir() string   { return s.dir.Path("images", "blobs", "sha256") }
func (s Store) recordsDir() string { return s.dir.Path("images", "records") }
func (s Store) tempDir() string    { return s.dir.Path("images", "tmp") }

func (s Store) recordPath(id string) string { return s.recordsDir() + "/" + Hex(id) + recordSuffix }

// markPath is the empty file that says that all of an image's layers are beside it.
func (s Store) markPath(id, mapKey string) string { return s.LayersDir(mapKey) + "/" + Hex(id) }

// Unpacked reports whether all the layers of image exist in LayersDir(mapKey).
func (s Store) Unpacked(image Image, mapKey string) bool {
	var stat unix.Stat_t
	return unix.Stat(s.markPath(image.ID, mapKey), &stat) == nil
}

// A Held is an image that cannot be removed while any process has File open.
type Held struct {
	Image
	File *os.File // close-on-exec
}

// Use finds and holds an image. ref is a name as users type it, an id, or the start of one.
func (s Store) Use(ref string) (*Held, error) {
	found, err := s.find(ref)
	if err != nil {
		return nil, err
	}
	file, err := openLocked(s.recordPath(found.ID), unix.O_RDONLY, unix.F_OFD_SETLKW, wholeFile(unix.F_RDLCK))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notFound(ref)
	} else if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(int(file.Fd()), &stat); err == nil && stat.Nlink == 0 {
		file.Close()
		return s.Use(ref) // removed while this waited for the lock, and perhaps stored again
	}
	held, content := &Held{File: file}, make([]byte, stat.Size)
	if err == nil {
		_, err = io.ReadFull(file, content)
	}
	if err == nil {
		held.Image, err = decodeRecord(found.ID, content)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return held, nil
}

// Images lists every stored image, in the order of their ids.
func (s Store) Images() ([]Image, error) { return readRecords(s.recordsDir()) }

func notFound(ref string) error { return fmt.Errorf("%w: %s", ErrNotFound, ref) }

func readRecords(dir string) ([]Image, error) {
	ids, err := recordIDs(dir)
	if err != nil {
		return nil, err
	}
	var images []Image
	for _, id := range ids {
		content, err := os.ReadFile(dir + "/" + Hex(id) + recordSuffix)
		if errors.Is(err, fs.ErrNotExist) {
			continue // removed meanwhile
		} else if err != nil {
			return nil, err
		}
		image, err := decodeRecord(id, content)
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	return images, nil
}

func recordIDs(dir string) ([]string, error) {
	files, err := listDir(dir)
	var ids []string
	for _, file := range files {
		if hex, ok := strings.CutSuffix(file, recordSuffix); ok && imagename.IsDigest(imagename.DigestPrefix+hex) {
			ids = append(ids, imagename.DigestPrefix+hex)
		}
	}
	return ids, err
}

func decodeRecord(id string, content []byte) (Image, error) {
	var image Image
	err := json.Unmarshal(content, &image)
	if err != nil || image.ID != id || !imagename.IsDigest(image.Manifest) || slices.ContainsFunc(image.Layers, Layer.unsafe) {
		return Image{}, fmt.Errorf("the record of image %s is damaged; run 'kern rmi -f %[1]s', then pull or load it again", ShortID(id))
	}
	return image, nil
}

// unsafe reports whether the layer's names could lead out of the store.
func (l Layer) unsafe() bool { return !imagename.IsDigest(l.Blob) || !imagename.IsHex(l.Folder) }

// listDir takes a folder that does not exist yet as empty.
func listDir(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}
