// Package unpack turns a layer's tar stream into a folder that overlayfs can
// stack, such that the stack shows what extracting the layers in order would give.
//
// It resolves every name itself, against this layer and the ones below, so
// umoci and the kernel only ever see paths without links. The lower layers are
// awaited only when an entry depends on them, and at the end.
package unpack

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/apex/log"
	"github.com/apex/log/handlers/discard"
	umoci "github.com/opencontainers/umoci/oci/layer"
	"golang.org/x/sys/unix"

	"kern/lib/layerfs"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	aufsPrefix     = ".wh..wh." // bookkeeping of the aufs driver, in old images
)

// Lower waits for the layers below and returns their folders, highest first.
type Lower func() ([]string, error)

func nothingBelow() ([]string, error) { return nil, nil }

// A Layer is a folder that is being filled. It is not safe for concurrent use.
// All its paths are clean, absolute within the image, and free of links.
type Layer struct {
	root    string
	rootDir *os.File
	host    *Host
	umoci   *umoci.TarExtractor
	buffer  []byte

	lowerDirs Lower
	lower     func() (*layerfs.Stack, error)

	folders  map[string]*tar.Header // every folder on disk, with the attributes that Finish gives it
	deleted  map[string]bool        // paths at which the lower layers no longer show
	emptied  map[string]bool        // folders in which they no longer show
	borrowed map[string]string      // lower files that are hard-linked to, and their copies in scratch
	scratch  string
}

// umoci warns only of what Host.adapt has already dealt with.
var silenceUmoci = sync.OnceFunc(func() { log.SetHandler(discard.Default) })

// New starts a layer in the empty folder root. scratch is an empty folder on the same file system.
func New(root, scratch string, host *Host, lower Lower) (*Layer, error) {
	silenceUmoci()
	dir, err := os.Open(root)
	if err != nil {
		return nil, err
	}
	// New files must inherit neither a group nor an ACL from the folder around.
	_ = unix.Fremovexattr(int(dir.Fd()), defaultACL) // usually there is none
	if err := dir.Chmod(0o700); err != nil {
		dir.Close()
		return nil, err
	}
	return &Layer{
		root: root, rootDir: dir, scratch: scratch, host: host,
		umoci:     umoci.NewTarExtractor(&umoci.UnpackOptions{OnDiskFormat: umoci.OverlayfsRootfs{UserXattr: true}}),
		buffer:    make([]byte, 256<<10),
		lowerDirs: lower,
		lower: sync.OnceValues(func() (*layerfs.Stack, error) {
			dirs, err := lower()
			return layerfs.New(dirs), err
		}),
		folders: map[string]*tar.Header{"/": nil},
		deleted: map[string]bool{}, emptied: map[string]bool{}, borrowed: map[string]string{},
	}, nil
}

// Close releases the folder, finished or not.
func (l *Layer) Close() { l.rootDir.Close() }

// Extract adds the entries of a tar stream.
func (l *Layer) Extract(stream io.Reader) error {
	entries := tar.NewReader(stream)
	for {
		header, err := entries.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading its tar stream: %w", err)
		}
		name := header.Name
		if err := l.add(header, entries); err != nil {
			return fmt.Errorf("entry %.200q: %w", name, withoutPath(err))
		}
	}
}

// withoutPath drops the temporary path from an error, which would only mislead.
func withoutPath(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return err
}

func (l *Layer) add(header *tar.Header, content io.Reader) error {
	// Cleaning below the root keeps ".." from climbing out of it.
	name := path.Clean("/" + header.Name)
	isAufs := strings.HasPrefix(name, "/"+aufsPrefix) && name != "/"+opaqueMarker
	if header.Typeflag == tar.TypeXGlobalHeader || isAufs {
		return nil
	}
	dir, err := l.resolve(path.Dir(name))
	if err != nil {
		return err
	}
	base := path.Base(name)
	if hidden, ok := strings.CutPrefix(base, whiteoutPrefix); ok {
		switch hidden {
		case "", ".", "..":
			return errors.New("a whiteout must name a file")
		case opaqueMarker[len(whiteoutPrefix):]:
			l.emptied[dir] = true
		default:
			l.deleted[path.Join(dir, hidden)] = true
		}
		return nil
	}

	name = path.Join(dir, base)
	if err := l.host.adapt(name, header); err != nil {
		return err
	}
	switch {
	case header.Typeflag == tar.TypeDir:
		return l.makeFolder(name, header)
	case name == "/":
		return errors.New("the root must be a folder")
	case header.Typeflag == tar.TypeLink:
		return l.makeHardLink(name, header.Linkname)
	}
	if err := l.makeRoom(name); err != nil {
		return err
	}
	return l.create(name, header, content)
}

// makeFolder leaves the attributes to Finish, so that new entries neither
// inherit from them nor change them.
func (l *Layer) makeFolder(name string, header *tar.Header) error {
	if _, exists := l.folders[name]; !exists {
		if strings.HasPrefix(path.Base(name), whiteoutPrefix) {
			return errors.New("a folder cannot have the name of a whiteout")
		}
		if err := l.needFolder(path.Dir(name)); err != nil {
			return err
		}
		mkdir := func() error { return unix.Mkdirat(int(l.rootDir.Fd()), name[1:], 0o700) }
		if err := l.replacing(name, mkdir); err != nil {
			return err
		}
	}
	l.folders[name] = header
	return nil
}

// needFolder makes a folder that has no entry of its own, like the one below if there is one.
func (l *Layer) needFolder(name string) error {
	if _, exists := l.folders[name]; exists {
		return nil
	}
	header, err := l.impliedHeader(name)
	if err != nil {
		return err
	}
	return l.makeFolder(name, header)
}

// makeRoom prepares for anything but a folder to be created at name.
func (l *Layer) makeRoom(name string) error {
	if _, isFolder := l.folders[name]; !isFolder {
		return l.needFolder(path.Dir(name))
	}
	err := filepath.WalkDir(l.root+name, func(file string, _ fs.DirEntry, err error) error {
		delete(l.folders, strings.TrimPrefix(file, l.root))
		return err
	})
	return errors.Join(err, os.RemoveAll(l.root+name))
}

// replacing calls create, and makes way if an earlier entry that is not a folder has the name.
func (l *Layer) replacing(name string, create func() error) error {
	if err := create(); err != unix.EEXIST {
		return err
	}
	l.deleted[name] = true // the earlier entry had already replaced whatever is below
	if err := unix.Unlink(l.root + name); err != nil {
		return err
	}
	return create()
}

// delegate has umoci create an entry without content, or set the attributes of a folder.
func (l *Layer) delegate(name string, header tar.Header) error {
	header.Name = name
	return l.umoci.UnpackEntry(l.root, &header, nil)
}
