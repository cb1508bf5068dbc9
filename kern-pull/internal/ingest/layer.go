package ingest

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"kern/kern-pull/internal/oci"
	"kern/kern-pull/internal/stream"
	"kern/kern-pull/internal/unpack"
	"kern/lib/decompress"
	"kern/lib/imageconfig"
	"kern/lib/imagestore"
	"kern/lib/skeleton"
)

// A layer is one layer of a job.
type layer struct {
	*imagestore.Layer
	blob     *blob
	content  string // the folder that completes a skeleton
	dir      string
	unpacked bool          // dir is in the store already
	complete bool          // so is the blob, and the two are known to match
	finished chan struct{} // closed once dir is whole and verified
}

// process verifies a layer and, unless the store has it, unpacks it. It calls
// release as soon as it has nothing left to read.
func (j *job) process(ctx context.Context, l *layer, below []*layer, release func()) error {
	defer release()
	err := j.unpack(ctx, l, below, release)
	// A corrupt blob is the real cause of whatever went wrong in reading it.
	if err := l.blob.verified(); err != nil {
		return err
	}
	if err != nil {
		return fmt.Errorf("layer %s: %w", imagestore.ShortID(l.Blob), err)
	}
	l.blob.bar.Done.Store(true)
	close(l.finished)
	return nil
}

func (j *job) unpack(ctx context.Context, l *layer, below []*layer, release func()) error {
	if l.unpacked {
		return l.read(ctx, func(io.Reader) error { return nil })
	}
	if l.Folder == imageconfig.Folder(l.DiffID) {
		below = nil // the folder also serves on top of other layers, or of none
	}
	scratch, err := j.Store.TempDir()
	if err != nil {
		return err
	}
	if err := os.Mkdir(l.dir, 0o700); err != nil {
		return err
	}
	folder, err := unpack.New(l.dir, scratch, j.Host, func() ([]string, error) { return await(ctx, below) })
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := l.read(ctx, folder.Extract); err != nil {
		return err
	}
	release()
	return folder.Finish()
}

// await returns the folders of layers, highest first, once all are finished.
func await(ctx context.Context, layers []*layer) ([]string, error) {
	var dirs []string
	for _, l := range slices.Backward(layers) {
		select {
		case <-l.finished:
			dirs = append(dirs, l.dir)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return dirs, nil
}

// read passes the layer's tar stream to consume, and checks it against the diff id.
func (l *layer) read(ctx context.Context, consume func(io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	blob := l.blob.open(ctx)
	if l.Skeleton {
		joined := skeleton.NewReader(blob, l.content)
		defer joined.Close()
		blob = joined
	}
	content, format, err := decompress.NewReader(blob)
	if err != nil {
		return err
	}
	// A blob that is not compressed is the tar stream, and is hashed as it arrives.
	hashed := format == decompress.None && l.blob.spool != nil
	hash := digest.SHA256.Digester()
	if content = stream.Ahead(ctx, content); !hashed {
		content = io.TeeReader(content, hash.Hash())
	}
	var size atomic.Int64
	content = stream.Metered(ctx, content, &size)
	if err := consume(content); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, content); err != nil { // padding counts too
		return err
	}
	l.DiffSize = size.Load()
	if hashed {
		return oci.Verify("the tar stream with diff id", l.DiffID, digest.Digest(l.Blob))
	}
	return oci.Verify("the tar stream with diff id", l.DiffID, hash.Digest())
}
