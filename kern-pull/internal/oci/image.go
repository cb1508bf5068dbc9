// Package oci reads and checks the documents that describe an image, in the
// OCI's format and in Docker's.
package oci

import (
	"cmp"
	"context"
	_ "crypto/sha256" // go-digest uses it only if it is linked
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/kern-pull/internal/outgoing"
	"kern/lib/imageconfig"
	"kern/lib/imagename"
	"kern/lib/imagestore"
)

// MaxDocumentSize limits a manifest, an index and a configuration.
const MaxDocumentSize = 4 << 20

const dockerConfigType = "application/vnd.docker.container.image.v1+json"

// A Source supplies an image's parts, unverified. Every digest that it is given is well formed.
type Source interface {
	Manifest(ctx context.Context, digest string) ([]byte, error)
	Blob(ctx context.Context, digest string) (io.ReadCloser, error)
}

// An Image is one platform's verified documents, and the record that they make.
type Image struct {
	Record           imagestore.Image // without the layers' DiffSize
	Manifest, Config []byte
	Compressed       bool // every layer is, in a format that registries take
}

// checkDigest refuses a digest that is not safe to use in a path or a URL.
func checkDigest(text digest.Digest) error {
	if !imagename.IsDigest(string(text)) {
		return fmt.Errorf("it refers to %.100q, which is not a sha256 digest; rebuild the image", text)
	}
	return nil
}

// Verify compares the digest of what arrived with the one that was asked for.
func Verify(what, want string, got digest.Digest) error {
	if string(got) != want {
		return fmt.Errorf("%s %s is corrupt: its content has digest %s; fetch or publish the image again", what, want, got)
	}
	return nil
}

// ReadDocument reads at most MaxDocumentSize bytes.
func ReadDocument(what string, source io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(source, MaxDocumentSize+1))
	if err == nil && len(content) > MaxDocumentSize {
		err = fmt.Errorf("%s is larger than the limit of %d MiB", what, MaxDocumentSize>>20)
	}
	return content, err
}

func readImage(ctx context.Context, source Source, raw []byte, manifest v1.Manifest, want Platform) (*Image, error) {
	if kind := manifest.Config.MediaType; kind != v1.MediaTypeImageConfig && kind != dockerConfigType {
		return nil, Unsuitable{fmt.Errorf("it is not a container image: its configuration has the type %.100q", kind), true}
	}
	// Signatures often have an image's configuration.
	if len(manifest.Layers) > 0 && !slices.ContainsFunc(manifest.Layers, isTar) {
		return nil, Unsuitable{layerTypeError(0, manifest.Layers[0]), true}
	}
	if len(manifest.Layers) > imagestore.MaxLayers {
		return nil, fmt.Errorf("it has %d layers and the limit is %d; squash some", len(manifest.Layers), imagestore.MaxLayers)
	}
	image := &Image{Manifest: raw, Compressed: !slices.ContainsFunc(manifest.Layers, outgoing.NeedsCompression)}
	var err error
	if image.Config, err = readConfig(ctx, source, manifest.Config); err != nil {
		return nil, err
	}
	if image.Record, err = imageconfig.Record(image.Config); err != nil {
		return nil, err
	}
	var platform v1.Platform
	if err := json.Unmarshal(image.Config, &platform); err != nil {
		return nil, fmt.Errorf("its configuration is not valid: %w", err)
	}
	platform.OS = cmp.Or(platform.OS, "linux")
	if err := want.check(platform); err != nil {
		return nil, err
	}
	image.Record.Manifest = imageconfig.Digest(raw)
	return image, readBlobs(manifest.Layers, image.Record.Layers)
}

func readConfig(ctx context.Context, source Source, descriptor v1.Descriptor) ([]byte, error) {
	if err := checkDigest(descriptor.Digest); err != nil {
		return nil, err
	}
	blob, err := source.Blob(ctx, string(descriptor.Digest))
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	content, err := ReadDocument("its configuration", blob)
	if err != nil {
		return nil, err
	}
	if err := Verify("configuration", string(descriptor.Digest), digest.FromBytes(content)); err != nil {
		return nil, err
	}
	return content, VerifySize("configuration", descriptor.Size, int64(len(content)))
}

// VerifySize compares the size of what arrived with the one in the manifest.
func VerifySize(what string, want, got int64) error {
	if got != want {
		return fmt.Errorf("%s does not have the size that is listed for it, %d bytes; fetch or publish the image again", what, want)
	}
	return nil
}

// readBlobs completes layers from the manifest.
func readBlobs(blobs []v1.Descriptor, layers []imagestore.Layer) error {
	if len(blobs) != len(layers) {
		return fmt.Errorf("its manifest has %d layers and its configuration %d; rebuild the image", len(blobs), len(layers))
	}
	for i, blob := range blobs {
		if err := checkDigest(blob.Digest); err != nil {
			return err
		}
		if !isTar(blob) || strings.HasSuffix(blob.MediaType, "+encrypted") {
			return layerTypeError(i, blob)
		}
		layers[i].Blob, layers[i].Size = string(blob.Digest), blob.Size
	}
	return nil
}

func isTar(blob v1.Descriptor) bool { return strings.Contains(blob.MediaType, ".tar") }

func layerTypeError(i int, blob v1.Descriptor) error {
	return fmt.Errorf("layer %d has the type %.100q, and kern reads only unencrypted tar layers", i+1, blob.MediaType)
}
