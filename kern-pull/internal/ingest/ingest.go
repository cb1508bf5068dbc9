package ingest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"kern/kern-pull/internal/oci"
	"kern/kern-pull/internal/outgoing"
	"kern/kern-pull/internal/progress"
	"kern/lib/imagestore"
)

const (
	maxFetches = 6
	maxUnpacks = 3 // each keeps two cores busy
)

// A job is the work on one image.
type job struct {
	*Session
	draft  *imagestore.Draft
	blobs  map[string]*blob
	layers []*layer // lowest first
}

// Add stores an image under names, fetching from source what the store lacks.
// With keepManifest, the names can later be pushed with this very manifest.
// It returns the record that the store then holds.
func (s *Session) Add(ctx context.Context, source oci.Source, image *oci.Image, names []imagestore.Line, keepManifest bool) (imagestore.Image, error) {
	arriving := image.Record
	documents := map[string][]byte{arriving.ID: image.Config, arriving.Manifest: image.Manifest}
	pinned := slices.Clone(names)
	if keepManifest {
		for i := range pinned {
			pinned[i].Manifest = arriving.Manifest
		}
	}
	held, err := s.Store.Use(arriving.ID)
	if errors.Is(err, imagestore.ErrNotFound) {
		return s.store(ctx, source, arriving, documents, pinned)
	} else if err != nil {
		return imagestore.Image{}, err
	}
	defer held.File.Close()
	switch {
	case held.Manifest == arriving.Manifest:
		return held.Image, s.Unpack(ctx, held.Image, pinned)
	case !keepManifest, len(names) == 0, outgoing.WasPushedAs(s.Store.Store, held.ID, arriving.Manifest):
		return held.Image, s.Unpack(ctx, held.Image, names)
	}
	// The same layers in other blobs, which are kept too.
	arriving.Layers = slices.Clone(arriving.Layers)
	for i, layer := range held.Layers {
		arriving.Layers[i].Folder, arriving.Layers[i].DiffSize = layer.Folder, layer.DiffSize
	}
	_, err = s.store(ctx, source, arriving, documents, pinned)
	return held.Image, err
}

// Unpack gives a stored image, which the caller holds, its layers for this
// session's id map, and more names.
func (s *Session) Unpack(ctx context.Context, image imagestore.Image, names []imagestore.Line) error {
	_, err := s.store(ctx, noSource{image.ID}, image, nil, names)
	return err
}

type noSource struct{ id string }

func (n noSource) Manifest(context.Context, string) ([]byte, error) {
	return nil, errors.ErrUnsupported
}

func (n noSource) Blob(_ context.Context, digest string) (io.ReadCloser, error) {
	return nil, fmt.Errorf("blob %s is missing from the store; run 'kern rmi -f %s', then pull or load it again", digest, imagestore.ShortID(n.id))
}

func (s *Session) store(ctx context.Context, source oci.Source, image imagestore.Image, documents map[string][]byte, names []imagestore.Line) (imagestore.Image, error) {
	draft, err := s.Store.Draft(image, s.Host.MapKey())
	if err != nil {
		return image, err
	}
	defer draft.Close()
	for digest, content := range documents {
		if path, stored := draft.Blob(digest); !stored {
			if err := os.WriteFile(path, content, 0o600); err != nil {
				return image, err
			}
		}
	}
	j := &job{Session: s, draft: draft, blobs: map[string]*blob{}}
	defer j.closeBlobs()
	image.Layers = slices.Clone(image.Layers)
	if err := j.plan(image); err != nil {
		return image, err
	}
	if err := j.run(ctx, source); err != nil {
		return image, err
	}
	return image, draft.Publish(image, names)
}

// plan works out what each layer still needs.
func (j *job) plan(image imagestore.Image) error {
	images, err := j.Store.Images()
	if err != nil {
		return err
	}
	names, err := j.Store.Names()
	if err != nil {
		return err
	}
	// A further manifest of a stored image was verified when its name arrived.
	verified := slices.ContainsFunc(names, func(name imagestore.Line) bool { return name.Manifest == image.Manifest })
	for i := range image.Layers {
		l := &layer{Layer: &image.Layers[i], finished: make(chan struct{})}
		l.dir, l.unpacked = j.draft.Layer(*l.Layer)
		if l.blob, err = j.blobOf(*l.Layer); err != nil {
			return err
		}
		if l.Skeleton {
			if l.content, err = j.Store.ContentFolder(*l.Layer, j.Host.MapKey()); err != nil {
				return err
			}
		}
		// That both exist does not yet show that this blob holds that layer.
		present := l.unpacked && l.blob.spool == nil
		l.complete = present && verified && l.DiffSize > 0
		for _, image := range images {
			for _, known := range image.Layers {
				if known.Blob == l.Blob && known.Size == l.Size && known.DiffID == l.DiffID && known.Skeleton == l.Skeleton {
					l.DiffSize, l.complete = known.DiffSize, present
				}
			}
		}
		j.layers = append(j.layers, l)
	}
	return nil
}

func (j *job) run(ctx context.Context, source oci.Source) error {
	var bars []*progress.Bar
	var fetches []*blob
	for _, l := range j.layers {
		if !l.complete && !slices.Contains(bars, &l.blob.bar) {
			bars = append(bars, &l.blob.bar)
			if l.blob.spool != nil {
				fetches = append(fetches, l.blob)
			}
		}
	}
	if !j.Quiet {
		defer progress.Show(bars)()
	}
	defer j.Store.KeepFlushing()()

	// Both queues start from the lowest layer, so whatever a layer waits for is already running.
	group, ctx := errgroup.WithContext(ctx)
	fetching, unpacking := make(chan struct{}, maxFetches), make(chan struct{}, maxUnpacks)
	group.Go(func() error {
		for _, b := range fetches {
			fetching <- struct{}{}
			group.Go(func() error {
				defer func() { <-fetching }()
				return b.fetch(ctx, source)
			})
		}
		return nil
	})
	for i, l := range j.layers {
		if l.complete {
			close(l.finished)
			continue
		}
		unpacking <- struct{}{}
		group.Go(func() error {
			return j.process(ctx, l, j.layers[:i], sync.OnceFunc(func() { <-unpacking }))
		})
	}
	return group.Wait()
}
