package ingest

import (
	"context"
	"io"
	"os"

	"github.com/opencontainers/go-digest"

	"kern/kern-pull/internal/oci"
	"kern/kern-pull/internal/progress"
	"kern/kern-pull/internal/stream"
	"kern/lib/imagestore"
)

// A blob is the file of a layer, or of several that are alike.
type blob struct {
	digest string
	file   *os.File
	spool  *stream.Spool // nil if the store has the blob already
	bar    progress.Bar
}

func (j *job) blobOf(layer imagestore.Layer) (*blob, error) {
	b, seen := j.blobs[layer.Blob]
	if seen {
		return b, oci.VerifySize("layer "+b.digest, layer.Size, b.bar.Size)
	}
	b = &blob{digest: layer.Blob, bar: progress.Bar{Label: imagestore.ShortID(layer.Blob), Size: layer.Size}}
	j.blobs[layer.Blob] = b
	path, stored := j.draft.Blob(layer.Blob)
	var err error
	if !stored {
		b.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		b.spool = stream.NewSpool(b.file)
		return b, err
	}
	if b.file, err = os.Open(path); err != nil {
		return nil, err
	}
	size, err := b.file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	b.bar.Fetched.Store(size)
	return b, oci.VerifySize("layer "+b.digest, layer.Size, size)
}

func (j *job) closeBlobs() {
	for _, b := range j.blobs {
		b.file.Close()
	}
}

// fetch copies the blob from source and verifies it.
func (b *blob) fetch(ctx context.Context, source oci.Source) (err error) {
	defer func() { b.spool.End(err) }()
	content, err := source.Blob(ctx, b.digest)
	if err != nil {
		return err
	}
	defer content.Close()
	hash := digest.SHA256.Digester()
	// One byte too many is enough to refuse a source that never ends.
	limited := io.LimitReader(stream.Metered(ctx, content, &b.bar.Fetched), b.bar.Size+1)
	size, err := io.CopyBuffer(io.MultiWriter(b.spool, hash.Hash()), limited, make([]byte, 256<<10))
	if err != nil {
		return err
	}
	if err := oci.VerifySize("layer "+b.digest, b.bar.Size, size); err != nil {
		return err
	}
	return oci.Verify("layer", b.digest, hash.Digest())
}

// open reads the blob from its start, while it is still arriving if need be.
func (b *blob) open(ctx context.Context) io.Reader {
	var content io.ReaderAt = b.file
	if b.spool != nil {
		content = b.spool
	}
	return stream.Metered(ctx, io.NewSectionReader(content, 0, b.bar.Size), &b.bar.Unpacked)
}

// verified waits for the whole blob.
func (b *blob) verified() error {
	if b.spool == nil {
		return nil
	}
	return b.spool.Wait()
}
