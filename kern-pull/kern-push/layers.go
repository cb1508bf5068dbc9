package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"kern/kern-pull/internal/outgoing"
	"kern/kern-pull/internal/progress"
	"kern/kern-pull/internal/stream"
	"kern/lib/imagestore"
)

// An upload is a layer on its way, or several that are alike.
type upload struct {
	*outgoing.Layer
	bar progress.Upload

	// What the registry gets, once that is known.
	blob digest.Digest
	size int64
}

// sendBlobs sends the configuration, and the layers side by side, and returns the manifest that lists them.
func (j *job) sendBlobs(ctx context.Context) ([]byte, error) {
	uploads := map[digest.Digest]*upload{}
	var queue []*upload
	var bars []*progress.Upload
	for _, layer := range j.image.Layers {
		if uploads[layer.Digest] == nil {
			u := &upload{Layer: layer, bar: progress.Upload{Label: imagestore.ShortID(string(layer.Digest))}}
			u.bar.Start("waiting", layer.Size)
			uploads[layer.Digest], queue, bars = u, append(queue, u), append(bars, &u.bar)
		}
	}
	// It is small, so a registry that will not be written to says so before any work is done.
	if err := j.sendConfig(ctx); err != nil {
		return nil, err
	}
	if !j.quiet {
		defer progress.Show(bars)()
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxUploads)
	for _, u := range queue {
		group.Go(func() error {
			outcome, err := j.sendLayer(ctx, u)
			if err != nil {
				return err
			}
			if u.bar.Finish(outcome, u.size); !j.quiet && !progress.Draws() {
				fmt.Fprintf(os.Stderr, "%s %s (%s)\n", u.bar.Label, outcome, progress.Size(u.size))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return j.image.PushedManifest(func(layer *outgoing.Layer) (digest.Digest, int64) {
		return uploads[layer.Digest].blob, uploads[layer.Digest].size
	}), nil
}

func (j *job) sendLayer(ctx context.Context, u *upload) (outcome string, err error) {
	const skipped = "already there"
	lenders := j.lenders(func(n neighbour) bool {
		return slices.ContainsFunc(n.layers, func(layer imagestore.Layer) bool { return layer.DiffID == u.DiffID() })
	})
	compresses, open := j.image.Compresses(u.Layer), u.Unchecked
	if u.blob, u.size = u.Digest, u.Size; compresses {
		u.blob, u.size = u.Compressed(j.store)
	}
	if u.blob != "" {
		if has, err := j.has(ctx, u.blob, lenders...); has || err != nil {
			return skipped, err
		}
	}
	if compresses {
		// By way of a file, so that the digest is known before anything is sent, and a new attempt costs no processor time.
		file, err := j.store.Scratch()
		if err != nil {
			return "", err
		}
		defer file.Close()
		noted := u.blob
		if err := u.compress(ctx, file); err != nil {
			return "", err
		}
		if u.blob != noted {
			if err := j.store.NoteCompressed(u.DiffID(), string(u.blob), u.size); err != nil {
				return "", err
			}
			if has, err := j.has(ctx, u.blob, lenders...); has || err != nil {
				return skipped, err
			}
		}
		open = func(context.Context) io.Reader { return io.NewSectionReader(file, 0, u.size) }
	}
	err = j.destination.PutBlob(ctx, u.blob, u.size, func(ctx context.Context) io.Reader {
		u.bar.Start("sending", u.size)
		return stream.Metered(ctx, open(ctx), &u.bar.Count)
	})
	if err != nil && !compresses {
		// The registry verifies a blob, so kern does only to find the cause of a failure.
		if _, damage := io.Copy(io.Discard, outgoing.Checked(ctx, open(ctx), string(u.blob))); damage != nil {
			return "", damage
		}
	}
	return "sent", err
}
