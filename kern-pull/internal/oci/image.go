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
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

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

// configuration holds only the fields that kern reads, so that no other can fail to parse.
type configuration struct {
	v1.Platform
	Created string
	Config  struct {
		Entrypoint, Cmd, Env         []string
		WorkingDir, User, StopSignal string
		Volumes                      map[string]struct{}
		Labels                       map[string]string
		Healthcheck                  *struct {
			Test                                          []string
			Interval, Timeout, StartPeriod, StartInterval time.Duration
			Retries                                       int
		}
	}
	RootFS v1.RootFS
}

func readImage(ctx context.Context, source Source, raw []byte, manifest v1.Manifest, want Platform) (*Image, error) {
	if kind := manifest.Config.MediaType; kind != v1.MediaTypeImageConfig && kind != dockerConfigType {
		return nil, fmt.Errorf("it is not a container image: its configuration has the type %.100q", kind)
	}
	if len(manifest.Layers) > imagestore.MaxLayers {
		return nil, fmt.Errorf("it has %d layers and the limit is %d; squash some", len(manifest.Layers), imagestore.MaxLayers)
	}
	image := &Image{Manifest: raw}
	var err error
	if image.Config, err = readConfig(ctx, source, manifest.Config); err != nil {
		return nil, err
	}
	var config configuration
	if err := json.Unmarshal(image.Config, &config); err != nil {
		return nil, fmt.Errorf("its configuration is not valid: %w", err)
	}
	config.OS = cmp.Or(config.OS, "linux")
	if err := want.check(config.Platform); err != nil {
		return nil, err
	}
	image.Record = imagestore.Image{
		ID:       string(manifest.Config.Digest),
		Manifest: string(digest.FromBytes(raw)),
		Platform: platforms.Format(config.Platform),
		Config: imagestore.Config{
			Entrypoint: config.Config.Entrypoint, Cmd: config.Config.Cmd, Env: config.Config.Env,
			WorkingDir: config.Config.WorkingDir, User: config.Config.User, StopSignal: config.Config.StopSignal,
			Volumes: slices.Sorted(maps.Keys(config.Config.Volumes)), Labels: config.Config.Labels,
			Healthcheck: (*imagestore.Healthcheck)(config.Config.Healthcheck),
		},
	}
	if created, err := time.Parse(time.RFC3339, config.Created); err == nil && !created.IsZero() {
		image.Record.Created = created.UTC().Format(time.RFC3339)
	}
	image.Record.Layers, err = readLayers(manifest.Layers, config.RootFS.DiffIDs)
	return image, err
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
		return fmt.Errorf("%s does not have the size that the manifest gives, %d bytes; fetch or publish the image again", what, want)
	}
	return nil
}

func readLayers(blobs []v1.Descriptor, diffIDs []digest.Digest) ([]imagestore.Layer, error) {
	if len(blobs) != len(diffIDs) {
		return nil, fmt.Errorf("its manifest has %d layers and its configuration %d; rebuild the image", len(blobs), len(diffIDs))
	}
	chainIDs := identity.ChainIDs(slices.Clone(diffIDs))
	layers := make([]imagestore.Layer, len(blobs))
	for i, blob := range blobs {
		if err := cmp.Or(checkDigest(blob.Digest), checkDigest(diffIDs[i])); err != nil {
			return nil, err
		}
		if !strings.Contains(blob.MediaType, ".tar") || strings.HasSuffix(blob.MediaType, "+encrypted") {
			return nil, fmt.Errorf("layer %d has the type %.100q, and kern reads only unencrypted tar layers", i+1, blob.MediaType)
		}
		layers[i] = imagestore.Layer{
			Blob: string(blob.Digest), Size: blob.Size, DiffID: string(diffIDs[i]),
			Folder: chainIDs[i].Encoded()[:imagestore.FolderNameLength],
		}
	}
	return layers, nil
}
