package layer

import (
	"archive/tar"
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/decompress"
	"kern/lib/idmap"
	"kern/lib/imagestore"
	"kern/lib/layerfs"
	"kern/lib/skeleton"
)

// Owners are for the tar stream of a caller without subordinate ids, whose files on disk are all root's.
type Owners struct {
	Given    map[string]idmap.Owner // by absolute paths
	Creator  idmap.Owner            // of any other new file
	Original string                 // the folder that overlayfs wrote, if the upper one is a copy of it
}

// restore returns a function that gives an entry of an upper folder its owner. A file that was there before keeps the one it had.
func (s *Store) restore(owners Owners, upper string, below Stack) func(*tar.Header) error {
	if !s.Space.Single() {
		return func(*tar.Header) error { return nil }
	}
	files := s.Files(below)
	return func(header *tar.Header) error {
		name := path.Join("/", header.Name)
		owner, given := owners.Given[name]
		if old, _ := files.Lstat(name); !given && old != nil && isCopiedUp(cmp.Or(owners.Original, upper)+name, header, old) {
			var err error
			if owner, err = s.recordedOwner(below, name, old); err != nil {
				return err
			}
		} else if !given {
			owner = owners.Creator
		}
		header.Uid, header.Gid = int(owner.UID), int(owner.GID)
		return nil
	}
}

func isCopiedUp(file string, header *tar.Header, old *layerfs.Entry) bool {
	if header.Typeflag == tar.TypeDir {
		return old.IsDir() && !layerfs.IsOpaque(file)
	}
	_, err := unix.Lgetxattr(file, "user.overlay.origin", nil)
	return err == nil
}

// TrueOwners returns a function that tells who owns the file at an absolute path of a stack. It is nil if the files themselves tell.
func (s *Store) TrueOwners(stack Stack) func(name string) (idmap.Owner, error) {
	if !s.Space.Single() {
		return nil
	}
	files := s.Files(stack)
	return func(name string) (idmap.Owner, error) {
		entry, err := files.Lstat(name)
		if entry == nil {
			return idmap.Owner{}, err
		}
		return s.recordedOwner(stack, name, entry)
	}
}

func (s *Store) recordedOwner(stack Stack, name string, entry *layerfs.Entry) (idmap.Owner, error) {
	holder := stack[slices.IndexFunc(stack, func(l imagestore.Layer) bool { return l.Folder == filepath.Base(entry.Layer) })]
	recorded, err := s.recordedOwners(holder)
	if err != nil {
		err = fmt.Errorf("reading the owners in the layer %s: %w", holder.DiffID, err)
	}
	return recorded[name], err
}

// recordedOwners returns those in a layer's tar stream that are not root.
func (s *Store) recordedOwners(layer imagestore.Layer) (map[string]idmap.Owner, error) {
	return s.owners.Do(layer.Folder, func() (map[string]idmap.Owner, error) {
		blob, err := os.Open(s.BlobPath(layer.Blob))
		if err != nil {
			return nil, err
		}
		defer blob.Close()
		if layer.Skeleton {
			joined := skeleton.NewReader(blob, filepath.Join(s.Dir(), layer.Folder))
			defer joined.Close()
			return readOwners(joined)
		}
		stream, _, err := decompress.NewReader(blob)
		if err != nil {
			return nil, err
		}
		return readOwners(stream)
	})
}

func readOwners(stream io.Reader) (map[string]idmap.Owner, error) {
	owners := map[string]idmap.Owner{}
	for entries := tar.NewReader(stream); ; {
		header, err := entries.Next()
		if err == io.EOF {
			return owners, nil
		} else if err != nil {
			return nil, err
		} else if header.Uid != 0 || header.Gid != 0 {
			owners[path.Join("/", header.Name)] = idmap.Owner{UID: uint32(header.Uid), GID: uint32(header.Gid)}
		}
	}
}
