package registry

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/containers/image/v5/docker"
	"github.com/containers/image/v5/pkg/blobinfocache/none"
	"github.com/containers/image/v5/types"
	"github.com/opencontainers/go-digest"

	"kern/kern-pull/internal/credential"
	"kern/lib/imagename"
)

// patienceToCommit is how long a registry may take over a blob that it has
// received whole. Some then copy all of it within their storage.
const patienceToCommit = 10 * time.Minute

// A Destination is a name in a registry, to which an image is sent.
type Destination struct {
	client
	destination types.ImageDestination
}

// Create connects to the repository of name, which need not exist yet.
func Create(ctx context.Context, name imagename.Name, login credential.Login) (*Destination, error) {
	reference, err := docker.ParseReference("//" + name.String())
	if err != nil {
		return nil, err
	}
	d := &Destination{client: client{name.Registry, login, true}}
	return d, d.connect(ctx, func(ctx context.Context, system *types.SystemContext) (err error) {
		if d.destination, err = reference.NewImageDestination(ctx, system); err != nil {
			return err
		}
		return d.destination.SupportsSignatures(ctx) // for its ping, whose failure would stick to the destination
	})
}

// Has reports whether the repository has a blob, or could be given it from one of the places of mounts.From.
func (d *Destination) Has(ctx context.Context, blob digest.Digest, places types.BlobInfoCache) (has bool, err error) {
	err = d.request(ctx, func(ctx context.Context) (err error) {
		has, _, err = d.destination.TryReusingBlob(ctx, types.BlobInfo{Digest: blob, Size: -1}, places, false)
		return err
	})
	return has, err
}

// PutBlob uploads a blob, which the registry verifies. It calls open for each attempt.
func (d *Destination) PutBlob(ctx context.Context, blob digest.Digest, size int64, open func(context.Context) io.Reader) error {
	return d.explain(retry(ctx, func() error {
		ctx, hangUp := context.WithCancel(ctx)
		defer hangUp()
		var silent atomic.Bool
		silence := time.AfterFunc(patience, func() {
			silent.Store(true)
			hangUp()
		})
		defer silence.Stop()
		_, err := d.destination.PutBlob(ctx, &upload{open(ctx), size, silence}, types.BlobInfo{Digest: blob, Size: size}, none.NoCache, false)
		if err != nil && silent.Load() {
			return context.DeadlineExceeded
		}
		return err
	}))
}

// An upload puts off a timer for as long as the registry reads.
type upload struct {
	content io.Reader
	left    int64
	silence *time.Timer
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.content.Read(p)
	if u.left -= int64(n); u.left > 0 {
		u.silence.Reset(patience)
	} else {
		u.silence.Reset(patienceToCommit)
	}
	return n, err
}

// PutManifest gives the name a manifest or an index.
func (d *Destination) PutManifest(ctx context.Context, manifest []byte) error {
	return d.request(ctx, func(ctx context.Context) error { return d.destination.PutManifest(ctx, manifest, nil) })
}

// PutListed stores a manifest by its digest alone, for an index to list.
func (d *Destination) PutListed(ctx context.Context, manifest []byte) error {
	return d.request(ctx, func(ctx context.Context) error {
		return d.destination.PutManifest(ctx, manifest, new(digest.FromBytes(manifest)))
	})
}
