// Package archive reads the images in a tar file, as `docker save` or an OCI tool writes it.
package archive

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"kern/kern-pull/internal/oci"
	"kern/kern-pull/internal/stream"
	"kern/lib/decompress"
	"kern/lib/imagestore"
)

// Limits that keep a hostile archive from using up memory or time.
const (
	maxEntries = 100_000
	maxLinks   = 8
)

// An Archive is an oci.Source.
type Archive struct {
	file  *os.File
	parts map[string]part // by clean, absolute name
}

// A part is a range of the file, or a link to another part.
type part struct {
	offset, size int64
	link         string
}

// Open indexes input. Layers are read side by side and the list of them often
// comes last, so a pipe or a compressed file is first copied into the folder temp.
func Open(input *os.File, temp string) (*Archive, error) {
	start := make([]byte, decompress.MagicSize)
	position, err := input.Seek(0, io.SeekCurrent)
	if err == nil {
		_, err = input.ReadAt(start, position)
	}
	if err != nil || decompress.Detect(start) != decompress.None {
		if input, err = spool(input, temp); err != nil {
			return nil, err
		}
	}
	a := &Archive{file: input, parts: map[string]part{}}
	return a, a.index()
}

func spool(input io.Reader, temp string) (*os.File, error) {
	content, _, err := decompress.NewReader(input)
	if err != nil {
		return nil, damaged(err)
	}
	file, err := os.CreateTemp(temp, "")
	if err != nil {
		return nil, err
	}
	// Reading it as tar refuses other input at once, however long it is.
	entries := tar.NewReader(io.TeeReader(stream.Ahead(context.Background(), content), file))
	for buffer := make([]byte, 256<<10); err == nil; {
		// Next would skip the content too, but in many small writes.
		if _, err = entries.Read(buffer); err == io.EOF {
			_, err = entries.Next()
		}
	}
	if err != io.EOF {
		return nil, damaged(err)
	}
	_, err = file.Seek(0, io.SeekStart)
	return file, err
}

func damaged(err error) error {
	if _, isSystem := errors.AsType[*os.PathError](err); isSystem {
		return err
	}
	return fmt.Errorf("it is not a tar archive, or it is cut short (%w); write it again with 'docker save -o FILE'", err)
}

func (a *Archive) index() error {
	entries := tar.NewReader(a.file)
	for range maxEntries {
		header, err := entries.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return damaged(err)
		}
		name := path.Clean("/" + header.Name)
		switch header.Typeflag {
		case tar.TypeReg:
			offset, err := a.file.Seek(0, io.SeekCurrent)
			if err != nil {
				return err
			}
			a.parts[name] = part{offset: offset, size: header.Size}
		case tar.TypeSymlink: // how Docker stores a layer that occurs twice
			a.parts[name] = part{link: path.Join(path.Dir(name), header.Linkname)}
		case tar.TypeLink:
			a.parts[name] = part{link: header.Linkname}
		}
	}
	return fmt.Errorf("it has more than %d entries, so it is hardly an image archive", maxEntries)
}

func (a *Archive) has(name string) bool {
	_, found := a.parts[path.Clean("/"+name)]
	return found
}

func (a *Archive) open(name string) (*io.SectionReader, error) {
	found := part{link: name}
	for range maxLinks {
		var ok bool
		if found, ok = a.parts[path.Clean("/"+found.link)]; !ok {
			break
		} else if found.link == "" {
			return io.NewSectionReader(a.file, found.offset, found.size), nil
		}
	}
	return nil, fmt.Errorf("it lacks the file %.200q; save the image again", name)
}

func (a *Archive) document(name string) ([]byte, error) {
	content, err := a.open(name)
	if err != nil {
		return nil, err
	}
	return oci.ReadDocument(fmt.Sprintf("%.200q", name), content)
}

func blobName(digest string) string { return "/blobs/sha256/" + imagestore.Hex(digest) }

// Manifest returns the manifest or index with a digest.
func (a *Archive) Manifest(_ context.Context, digest string) ([]byte, error) {
	return a.document(blobName(digest))
}

// Blob opens the blob with a digest.
func (a *Archive) Blob(_ context.Context, digest string) (io.ReadCloser, error) {
	content, err := a.open(blobName(digest))
	return io.NopCloser(content), err
}
