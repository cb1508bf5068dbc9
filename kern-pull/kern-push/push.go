package main

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"

	"kern/kern-pull/internal/outgoing"
	"kern/kern-pull/internal/registry"
	"kern/kern-pull/internal/registry/mounts"
	"kern/lib/cli"
	"kern/lib/imageconfig"
	"kern/lib/imagename"
	"kern/lib/imagestore"
)

const (
	maxUploads = 6
	maxLenders = 3 // each costs a request when it lacks the blob
)

// A job is the push of one image to one name.
type job struct {
	sender
	name        imagename.Name
	image       *outgoing.Image
	destination *registry.Destination
	neighbours  []neighbour
	referrers   []referrer
}

// A neighbour is a stored name that has been pulled from, or pushed to, another repository of the same registry.
type neighbour struct {
	imagename.Name
	digest string
	layers []imagestore.Layer
}

// push returns the digest that the name then has in the registry.
func (s sender) push(ctx context.Context, found imagestore.Line, name imagename.Name) (pushed string, err error) {
	j := &job{sender: s, name: name}
	if j.image, err = outgoing.Open(s.store, found, s.mapKey); err != nil {
		return "", err
	}
	defer j.image.Close()
	if err := j.findNeighbours(); err != nil {
		return "", err
	}
	if j.destination, err = registry.Create(ctx, name, s.login); err != nil {
		return "", err
	}
	manifest, err := j.sendBlobs(ctx)
	if err != nil {
		return "", err
	}
	if found.Digest != "" && found.Digest != imageconfig.Digest(manifest) {
		if manifest, err = j.restoreIndex(ctx, manifest); err != nil {
			return "", err
		}
	}
	// Last, so that the tag never leads to less than a whole image.
	if err := j.destination.PutManifest(ctx, manifest); err != nil {
		return "", err
	}
	j.noteReferrer(manifest, "")
	j.listReferrers(ctx)
	pushed = imageconfig.Digest(manifest)
	if found.Digest != "" && found.Digest != pushed {
		cli.Notice("%s has the digest %s, not %s: that was of an index or a manifest that %s lacks, so only the stored image for %s was sent",
			name.Short(), pushed, found.Digest, name.Registry, j.image.Platform)
	}
	if found.Image == name.String() && found.Digest != pushed {
		if err := s.store.SetDigest(found, pushed); err != nil {
			cli.Notice("the push is complete, but its digest is not noted in the store: %v", err)
		}
	}
	return pushed, nil
}

func (j *job) findNeighbours() error {
	names, err := j.store.Names()
	if err != nil {
		return err
	}
	images, err := j.store.Images()
	layersOf := map[string][]imagestore.Layer{}
	for _, image := range images {
		layersOf[image.ID] = image.Layers
	}
	for _, line := range names {
		name, err := imagename.Parse(line.Image)
		if err == nil && line.Digest != "" && name.Registry == j.name.Registry && name.Path != j.name.Path {
			j.neighbours = append(j.neighbours, neighbour{name, line.Digest, layersOf[line.ID]})
		}
	}
	return err
}

// lenders are the first few repositories with a name that matches.
func (j *job) lenders(matches func(neighbour) bool) (repositories []string) {
	for _, n := range j.neighbours {
		if len(repositories) < maxLenders && matches(n) && !slices.Contains(repositories, n.Repository()) {
			repositories = append(repositories, n.Repository())
		}
	}
	return repositories
}

// has reports whether the repository has a blob, or has now mounted it from one of the lenders.
func (j *job) has(ctx context.Context, blob digest.Digest, lenders ...string) (bool, error) {
	return j.destination.Has(ctx, blob, mounts.From(blob, j.name.Registry, lenders))
}

func (j *job) sendConfig(ctx context.Context) error {
	config := j.image.Config
	return j.destination.PutBlob(ctx, digest.FromBytes(config), int64(len(config)), func(context.Context) io.Reader { return bytes.NewReader(config) })
}
