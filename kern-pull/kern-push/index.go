package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"kern/kern-pull/internal/oci"
	"kern/kern-pull/internal/registry"
	"kern/lib/imagename"
)

// restoreIndex returns the index from which the image was pulled, if the registry
// has it, and otherwise manifest. The store has only one of its platforms, so the
// others are mounted. A tag that was pulled and pushed back thus loses none.
func (j *job) restoreIndex(ctx context.Context, manifest []byte) ([]byte, error) {
	pulled, own := j.image.Name.Digest, j.name.Repository()
	for _, repository := range append([]string{own}, j.lenders(func(n neighbour) bool { return n.digest == pulled })...) {
		name, err := imagename.Parse(repository + "@" + pulled)
		if err != nil {
			return nil, err
		}
		source, index, err := registry.Open(ctx, name, j.login)
		if errors.Is(err, registry.ErrUnavailable) {
			continue
		}
		if err == nil && repository != own {
			c := copier{j, source, repository, map[digest.Digest]bool{}}
			err = c.copyParts(ctx, index, oci.MaxIndexDepth)
		}
		if err != nil {
			return nil, fmt.Errorf("copying the other platforms from %s: %w", name.Short(), err)
		}
		return index, nil
	}
	return manifest, nil
}

// A copier copies from one repository to another of the same registry.
type copier struct {
	*job
	source     *registry.Repository
	repository string
	copied     map[digest.Digest]bool // manifests
}

// copyParts copies all that an index or a manifest refers to.
func (c copier) copyParts(ctx context.Context, raw []byte, depth int) error {
	var document struct {
		Manifests, Layers []v1.Descriptor
		Config            *v1.Descriptor
	}
	if err := json.Unmarshal(raw, &document); err != nil {
		return fmt.Errorf("a manifest is not valid: %w", err)
	} else if depth == 0 {
		return oci.ErrTooDeep
	}
	for _, listed := range document.Manifests {
		if c.copied[listed.Digest] {
			continue
		}
		c.copied[listed.Digest] = true
		manifest, err := oci.ReadManifest(ctx, c.source, listed)
		if err != nil {
			return err
		}
		if err := c.copyParts(ctx, manifest, depth-1); err != nil {
			return err
		}
		if err := c.destination.PutListed(ctx, manifest); err != nil {
			return err
		}
		c.noteReferrer(manifest, c.repository)
	}
	blobs := document.Layers
	if document.Config != nil {
		blobs = append(blobs, *document.Config)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxUploads)
	for _, blob := range blobs {
		group.Go(func() error { return c.copyBlob(ctx, blob) })
	}
	return group.Wait()
}

func (c copier) copyBlob(ctx context.Context, blob v1.Descriptor) error {
	has, err := c.has(ctx, blob.Digest, c.repository)
	if has || err != nil || len(blob.URLs) > 0 { // Windows layers are often kept elsewhere
		return err
	}
	// Not every registry mounts. The download ends with ctx.
	return c.destination.PutBlob(ctx, blob.Digest, blob.Size, func(ctx context.Context) io.Reader {
		content, _ := c.source.Blob(ctx, string(blob.Digest)) // it fails only when read
		return content
	})
}
