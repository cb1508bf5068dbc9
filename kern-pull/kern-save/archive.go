package main

import (
	"archive/tar"
	"context"
	"encoding/json"
	"io"
	"path"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/kern-pull/internal/outgoing"
)

// A listed is an entry of Docker's manifest.json.
type listed struct {
	Config           string
	RepoTags, Layers []string
}

// writeArchive writes what Docker has since version 25: an OCI layout, with a
// manifest.json into it for the loaders that know only Docker's own format.
// The listings come last, so that a stream that is cut short loads nowhere.
func writeArchive(ctx context.Context, out io.Writer, images []*outgoing.Image) error {
	a := &archive{tar: tar.NewWriter(out), has: map[string]bool{}}
	for _, folder := range []string{"blobs/", "blobs/sha256/"} {
		a.header(tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755})
	}
	index := v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex}
	var listing []listed
	for _, image := range images {
		entry, manifest := listed{Config: blobName(digest.Digest(image.Name.ID)), Layers: []string{}}, image.Descriptor()
		for _, layer := range image.Layers {
			entry.Layers = append(entry.Layers, blobName(layer.Digest))
			a.layer(ctx, layer)
		}
		a.document(entry.Config, image.Config)
		a.document(blobName(manifest.Digest), image.Manifest)

		at := slices.IndexFunc(listing, func(other listed) bool { return other.Config == entry.Config })
		if at < 0 {
			at, listing = len(listing), append(listing, entry)
		}
		if name := image.Name.Image; name != "" {
			listing[at].RepoTags = append(listing[at].RepoTags, name)
			// containerd reads the first, and Podman the second.
			manifest.Annotations = map[string]string{"io.containerd.image.name": name, v1.AnnotationRefName: name}
		}
		index.Manifests = append(index.Manifests, manifest)
	}
	a.json(v1.ImageLayoutFile, v1.ImageLayout{Version: v1.ImageLayoutVersion})
	a.json(v1.ImageIndexFile, index)
	a.json("manifest.json", listing)
	if a.err != nil {
		return a.err
	}
	return a.tar.Close()
}

func blobName(blob digest.Digest) string { return path.Join("blobs/sha256", blob.Encoded()) }

// An archive takes each file once, and does nothing after its first error.
type archive struct {
	tar *tar.Writer
	has map[string]bool
	err error
}

// header reports whether the entry's content is to follow.
func (a *archive) header(header tar.Header) bool {
	if a.err != nil || a.has[header.Name] {
		return false
	}
	header.ModTime = time.Unix(0, 0) // the same images give the same archive
	a.has[header.Name], a.err = true, a.tar.WriteHeader(&header)
	return a.err == nil
}

func (a *archive) document(name string, content []byte) {
	if a.header(tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}) {
		_, a.err = a.tar.Write(content)
	}
}

func (a *archive) json(name string, value any) {
	encoded, _ := json.Marshal(value)
	a.document(name, encoded)
}

func (a *archive) layer(ctx context.Context, layer *outgoing.Layer) {
	if a.header(tar.Header{Name: blobName(layer.Digest), Mode: 0o644, Size: layer.Size}) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		_, a.err = io.Copy(a.tar, outgoing.Checked(ctx, io.LimitReader(layer.Unchecked(ctx), layer.Size), string(layer.Digest)))
	}
}
