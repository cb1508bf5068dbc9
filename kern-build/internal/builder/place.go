package builder

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kern/kern-build/internal/layer"
	"kern/kern-build/internal/source"
	"kern/lib/decompress"
	"kern/lib/idmap"
	"kern/lib/imagestore"
	"kern/lib/layerfs"
	"kern/lib/tarcopy"
	"kern/lib/tree"
)

// A writing puts files into a stage. It works in a mounted overlay, where the kernel keeps every path within the root.
type writing struct {
	*Builder
	root       int
	before     *layerfs.Stack
	attributes attributes
	owners     map[string]idmap.Owner // that files cannot have on disk, by their paths
}

// writeLayer returns the layer, for the top of below, that write makes when it sees the files of seen.
func (b *Builder) writeLayer(below, seen layer.Stack, a attributes, write func(*writing) error) (*imagestore.Layer, error) {
	overlay, err := b.Store.Overlay(seen)
	if err != nil {
		return nil, err
	}
	w := &writing{Builder: b, before: b.Store.Files(seen), attributes: a, owners: map[string]idmap.Owner{}}
	if w.root, err = overlay.Open(); err != nil {
		return nil, err
	}
	if err := cmp.Or(write(w), unix.Close(w.root)); err != nil {
		return nil, err
	}
	return b.Store.Add(overlay.Upper, below, layer.Owners{Given: w.owners})
}

// An item is a source that is ready to be copied.
type item struct {
	source.Match
	mayUnpack bool
}

// placeAll copies items to a destination, which ends with a slash if it must be a folder.
func (w *writing) placeAll(items []item, destination string) error {
	target, err := w.before.Resolve(destination, nil)
	if err != nil {
		return err
	}
	existing, err := w.before.Lstat(target)
	isFolder := strings.HasSuffix(destination, "/") || existing != nil && existing.IsDir()
	for i := 0; err == nil && i < len(items); i++ {
		err = w.place(items[i], target, isFolder, len(items) > 1)
	}
	return err
}

func (w *writing) place(it item, target string, isFolder, several bool) error {
	folder, unpack := target, it.mayUnpack && isArchive(it.Match)
	switch {
	case unpack || it.IsDir():
	case isFolder && it.Name == "/":
		return errors.New("the URL has no file name; put one in the destination")
	case isFolder:
		target = path.Join(folder, it.Name)
	case several:
		return errors.New("there are several sources, so the destination must be a folder; end it with /")
	default:
		folder = path.Dir(target)
	}
	if err := w.makeFolder(folder); err != nil {
		return err
	} else if unpack {
		return wrap(w.unpackArchive(it.Match, target), "unpacking %s", it.Name)
	}
	return w.copy(it.Match, target)
}

// makeFolder makes what is missing of a path that has no links.
func (w *writing) makeFolder(name string) error {
	var missing []*tar.Header
	for ; ; name = path.Dir(name) {
		fd, err := tree.OpenInRoot(w.root, name, unix.O_PATH|unix.O_DIRECTORY)
		if err == nil {
			unix.Close(fd)
			break
		} else if err == unix.ENOTDIR {
			return fmt.Errorf("%s must be a folder, but it or a part of it is a file", name)
		} else if err != unix.ENOENT {
			return fmt.Errorf("%s: %w", name, err)
		}
		missing = append(missing, &tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755, ModTime: time.Now()})
	}
	if len(missing) == 0 {
		return nil
	}
	return w.unpacker("/", attributes{owner: w.attributes.owner}).Copy(w.root, func(out tarcopy.Writer) (err error) {
		for _, header := range slices.Backward(missing) {
			err = cmp.Or(err, out.WriteHeader(header))
		}
		return err
	})
}

func (w *writing) copy(match source.Match, target string) error {
	return w.unpacker("/", w.attributes).Copy(w.root, func(out tarcopy.Writer) error { return match.Pack(w.ctx, out, path.Join(".", target)) })
}

// unpacker returns one for the folder dir of the stage.
func (w *writing) unpacker(dir string, a attributes) *tarcopy.Unpacker {
	return &tarcopy.Unpacker{Faithful: true, Merging: true, Adjust: func(header *tar.Header) (keep bool, err error) {
		name := path.Join(dir, header.Name)
		if isDevice := header.Typeflag == tar.TypeChar || header.Typeflag == tar.TypeBlock; name == dir || isDevice && strings.Contains(name, "/dev/") {
			return false, nil // a box has its own devices, and a user namespace can make none
		}
		a.apply(header)
		if min(header.Uid, header.Gid) < 0 || max(header.Uid, header.Gid) >= math.MaxUint32 {
			return false, errors.New("its owner is not valid")
		}
		owner := idmap.Owner{UID: uint32(header.Uid), GID: uint32(header.Gid)}
		if w.Store.Space.Single() {
			w.owners[name] = owner
		}
		return true, cmp.Or(w.ctx.Err(), w.checkOwner(owner))
	}}
}

// readArchive passes read the content of a file, decompressed.
func readArchive(match source.Match, read func(io.Reader) error) error {
	file, err := match.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	content, _, err := decompress.NewReader(file)
	if err != nil {
		return err
	}
	return read(content)
}

// isArchive goes by content alone, as Docker does.
func isArchive(match source.Match) bool {
	return match.Stat.Mode&unix.S_IFMT == unix.S_IFREG && readArchive(match, func(content io.Reader) error {
		_, err := tar.NewReader(content).Next()
		return err
	}) == nil
}

func (w *writing) unpackArchive(match source.Match, target string) error {
	dir, err := tree.OpenInRoot(w.root, target, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return readArchive(match, func(content io.Reader) error {
		unpacker := w.unpacker(target, w.attributes)
		unpacker.Replacing = true
		if err := unpacker.Unpack(dir, content); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, content) // for the checksum at its end
		return err
	})
}
