package outgoing

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/kern-pull/internal/stream"
	"kern/lib/imagestore"
	"kern/lib/skeleton"
)

// A Layer is the blob that a stored manifest describes.
type Layer struct {
	v1.Descriptor

	record imagestore.Layer
	file   *os.File
	folder string // that completes the file, if it is a skeleton
}

func (l *Layer) open(store imagestore.Store, mapKey string) (err error) {
	if l.file, err = os.Open(store.BlobPath(l.record.Blob)); errors.Is(err, fs.ErrNotExist) {
		return damaged("layer", string(l.Digest))
	}
	if err == nil && l.record.Skeleton {
		l.folder, err = store.ContentFolder(l.record, mapKey)
	}
	return err
}

// DiffID is the digest of the tar stream in the blob.
func (l *Layer) DiffID() string { return l.record.DiffID }

// Compressed is the digest and the size that an earlier push gave the layer. The digest is empty if there was none.
func (l *Layer) Compressed(store imagestore.Store) (digest.Digest, int64) {
	noted, size := store.Compressed(l.DiffID())
	return digest.Digest(noted), size
}

// Unchecked reads the blob from its start, until ctx ends.
func (l *Layer) Unchecked(ctx context.Context) io.Reader {
	stored := io.NewSectionReader(l.file, 0, math.MaxInt64)
	if !l.record.Skeleton {
		return stored
	}
	joined := skeleton.NewReader(stored, l.folder)
	context.AfterFunc(ctx, func() { joined.Close() })
	return joined
}

// Checked reads content ahead, until ctx ends. It fails in place of its end unless it has a digest.
func Checked(ctx context.Context, content io.Reader, want string) io.Reader {
	return stream.Ahead(ctx, &checker{content, digest.SHA256.Digester(), want})
}

type checker struct {
	source io.Reader
	hash   digest.Digester
	want   string
}

func (c *checker) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	c.hash.Hash().Write(p[:n])
	if err == io.EOF && string(c.hash.Digest()) != c.want || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, fs.ErrNotExist) {
		return 0, damaged("layer", c.want)
	}
	return n, err
}
