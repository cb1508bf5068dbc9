package registry

import (
	"cmp"
	"context"
	"io"

	"github.com/containers/image/v5/docker"
	"github.com/containers/image/v5/pkg/blobinfocache/none"
	"github.com/containers/image/v5/types"
	"github.com/opencontainers/go-digest"

	"kern/kern-pull/internal/credential"
	"kern/kern-pull/internal/oci"
	"kern/lib/imagename"
)

// A Repository is an oci.Source.
type Repository struct {
	client
	source types.ImageSource
}

// Open connects to the repository of name, and returns the manifest or index
// that name stands for. If name is a pin, that has been verified.
func Open(ctx context.Context, name imagename.Name, login credential.Login) (*Repository, []byte, error) {
	reference, err := docker.ParseReference("//" + name.String())
	if err != nil {
		return nil, nil, err
	}
	r := &Repository{client: client{host: name.Registry, login: login}}
	err = r.connect(ctx, func(ctx context.Context, system *types.SystemContext) (err error) {
		r.source, err = reference.NewImageSource(ctx, system)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	manifest, served, err := r.source.GetManifest(ctx, nil) // NewImageSource has fetched it
	err = cmp.Or(err, oci.CheckServedAs(manifest, served))
	if err == nil && name.Digest != "" {
		err = oci.Verify("manifest", name.Digest, digest.FromBytes(manifest))
	}
	return r, manifest, err
}

// Manifest returns the manifest or index with a digest.
func (r *Repository) Manifest(ctx context.Context, id string) (manifest []byte, err error) {
	var served string
	err = r.request(ctx, func(ctx context.Context) (err error) {
		manifest, served, err = r.source.GetManifest(ctx, new(digest.Digest(id)))
		return err
	})
	return manifest, cmp.Or(err, oci.CheckServedAs(manifest, served))
}

// Blob opens the blob with a digest. The URLs that a manifest may give for a
// layer are never used: they would let an image aim requests at any host.
func (r *Repository) Blob(ctx context.Context, id string) (io.ReadCloser, error) {
	return &download{ctx: ctx, explain: r.explain, open: func(ctx context.Context) (io.ReadCloser, error) {
		body, _, err := r.source.GetBlob(ctx, types.BlobInfo{Digest: digest.Digest(id), Size: -1}, none.NoCache)
		return body, err
	}}, nil
}
