// Package outgoing reads a stored image as the documents and blobs in which it leaves the store.
package outgoing

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/lib/imageconfig"
	"kern/lib/imagename"
	"kern/lib/imagestore"
)

// The media types of Docker's schema 2.
const (
	dockerConfigType = "application/vnd.docker.container.image.v1+json"
	dockerLayerType  = "application/vnd.docker.image.rootfs.diff.tar.gzip"
	dockerImageType  = "application/vnd.docker.distribution.manifest.v2+json"
)

// An Image is a stored image under the manifest of one of its names. It stays whole until Close.
type Image struct {
	Name             imagestore.Line
	Platform         string
	Manifest, Config []byte
	Layers           []*Layer // lowest first

	parsed v1.Manifest
	held   *imagestore.Held
}

// Open holds the image of a name that store.Find gave. To read layers that kern
// has made, the process must be in the user namespace with the map of mapKey.
func Open(store imagestore.Store, name imagestore.Line, mapKey string) (*Image, error) {
	image, err := describe(store, name)
	if err != nil {
		return nil, err
	}
	image.Config, err = readDocument(store, name.ID)
	// Open at once, because the blobs of a further manifest go with its last name.
	for _, layer := range image.Layers {
		if err == nil {
			err = layer.open(store, mapKey)
		}
	}
	if err != nil {
		image.Close()
		return nil, err
	}
	return image, nil
}

// describe reads no more than the record and the manifest.
func describe(store imagestore.Store, name imagestore.Line) (*Image, error) {
	held, err := store.Use(name.ID)
	if err != nil {
		return nil, err
	}
	image, manifest := &Image{Name: name, Platform: held.Platform, held: held}, cmp.Or(name.Manifest, held.Manifest)
	if image.Manifest, err = readDocument(store, manifest); err == nil {
		if json.Unmarshal(image.Manifest, &image.parsed) != nil || len(image.parsed.Layers) != len(held.Layers) {
			err = damaged("manifest", manifest)
		}
	}
	if err != nil {
		image.Close()
		return nil, err
	}
	for i, descriptor := range image.parsed.Layers {
		layer := &Layer{Descriptor: descriptor, record: held.Layers[i]}
		if manifest != held.Manifest {
			layer.record.Blob, layer.record.Skeleton = string(descriptor.Digest), false
		}
		image.Layers = append(image.Layers, layer)
	}
	return image, nil
}

func readDocument(store imagestore.Store, digest string) ([]byte, error) {
	if !imagename.IsDigest(digest) {
		return nil, damaged("blob", digest)
	}
	content, err := os.ReadFile(store.BlobPath(digest))
	if errors.Is(err, fs.ErrNotExist) || err == nil && imageconfig.Digest(content) != digest {
		return nil, damaged("blob", digest)
	}
	return content, err
}

func damaged(what, digest string) error {
	return fmt.Errorf("%s %s is damaged or missing in the store; remove the image, then pull, load or build it again", what, imagestore.ShortID(digest))
}

// Close lets go of the image.
func (image *Image) Close() {
	for _, layer := range image.Layers {
		layer.file.Close()
	}
	image.held.File.Close()
}

// Descriptor is that of the manifest.
func (image *Image) Descriptor() v1.Descriptor {
	kind := v1.MediaTypeImageManifest
	if image.parsed.Config.MediaType == dockerConfigType {
		kind = dockerImageType
	}
	return v1.Descriptor{MediaType: cmp.Or(image.parsed.MediaType, kind), Digest: digest.FromBytes(image.Manifest), Size: int64(len(image.Manifest))}
}

// NeedsCompression reports whether a layer is in a format that registries' clients do not expect.
func NeedsCompression(layer v1.Descriptor) bool {
	return !strings.HasSuffix(layer.MediaType, "gzip") && !strings.HasSuffix(layer.MediaType, "zstd")
}

// Compresses reports whether a push compresses the layer. What came from a registry goes back as it came.
func (image *Image) Compresses(layer *Layer) bool {
	pulled := image.Name.Manifest != "" || image.Name.Digest == image.held.Manifest
	return !pulled && NeedsCompression(layer.Descriptor)
}

// PushedManifest is the manifest for a registry, given the digest and the size of each layer that was compressed.
func (image *Image) PushedManifest(compressed func(*Layer) (digest.Digest, int64)) []byte {
	if !slices.ContainsFunc(image.Layers, image.Compresses) {
		return image.Manifest
	}
	manifest := image.parsed
	manifest.MediaType, manifest.Layers = image.Descriptor().MediaType, slices.Clone(manifest.Layers)
	for i, layer := range image.Layers {
		if changed := &manifest.Layers[i]; image.Compresses(layer) {
			changed.MediaType, changed.URLs, changed.Data = v1.MediaTypeImageLayerGzip, nil, nil
			if manifest.MediaType == dockerImageType {
				changed.MediaType = dockerLayerType
			}
			changed.Digest, changed.Size = compressed(layer)
		}
	}
	encoded, _ := json.Marshal(manifest)
	return encoded
}

// WasPushedAs reports whether a manifest is what pushes have made of a stored image, and so can make again.
func WasPushedAs(store imagestore.Store, id, manifest string) bool {
	image, err := describe(store, imagestore.Line{ID: id})
	if err != nil {
		return false
	}
	defer image.Close()
	return manifest == imageconfig.Digest(image.PushedManifest(func(layer *Layer) (digest.Digest, int64) { return layer.Compressed(store) }))
}
