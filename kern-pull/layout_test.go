package main

import (
	"encoding/json"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	kt "kern/lib/kerntest"
)

// A layout is an OCI archive under construction, which need not be valid.
type layout struct {
	t      *testing.T
	blobs  kt.Layer
	listed []v1.Descriptor
}

type object = map[string]any

func newLayout(t *testing.T) *layout { return &layout{t: t} }

func (l *layout) encode(value any) []byte {
	encoded, err := json.Marshal(value)
	kt.Must(l.t, err)
	return encoded
}

func (l *layout) blob(mediaType string, content []byte) v1.Descriptor {
	sum := digestOf(content)
	l.blobs = append(l.blobs, kt.Regular("blobs/"+strings.Replace(sum, ":", "/", 1), string(content), 0o644))
	return v1.Descriptor{MediaType: mediaType, Digest: digest.Digest(sum), Size: int64(len(content))}
}

// image adds an image of tar streams. change, if given, may alter its documents first.
func (l *layout) image(change func(*v1.Manifest, *v1.Image), layers ...[]byte) v1.Descriptor {
	manifest := v1.Manifest{MediaType: v1.MediaTypeImageManifest}
	manifest.SchemaVersion = 2
	config := v1.Image{Platform: v1.Platform{OS: "linux", Architecture: runtime.GOARCH}, RootFS: v1.RootFS{Type: "layers"}}
	for _, layer := range layers {
		blob := l.blob(v1.MediaTypeImageLayer, layer)
		manifest.Layers, config.RootFS.DiffIDs = append(manifest.Layers, blob), append(config.RootFS.DiffIDs, blob.Digest)
	}
	if change != nil {
		change(&manifest, &config)
	}
	if manifest.Config.Digest == "" {
		manifest.Config = l.blob(v1.MediaTypeImageConfig, l.encode(config))
	}
	descriptor := l.blob(manifest.MediaType, l.encode(manifest))
	descriptor.Platform = &config.Platform
	return descriptor
}

func (l *layout) index(entries ...v1.Descriptor) v1.Descriptor {
	return l.blob(v1.MediaTypeImageIndex, l.encode(object{"schemaVersion": 2, "mediaType": v1.MediaTypeImageIndex, "manifests": entries}))
}

// multiArch adds an index in which each image's /id holds its architecture.
func (l *layout) multiArch() v1.Descriptor {
	var entries []v1.Descriptor
	for _, platform := range []string{"386", "arm/v6", "arm/v7", "arm64", "amd64"} {
		entries = append(entries, l.image(func(_ *v1.Manifest, config *v1.Image) {
			config.Architecture, config.Variant, _ = strings.Cut(platform, "/")
		}, small(platform).Layers[0].Tar(l.t)))
	}
	return l.index(entries...)
}

func (l *layout) list(descriptor v1.Descriptor, name string) {
	descriptor.Annotations = map[string]string{v1.AnnotationRefName: name}
	l.listed = append(l.listed, descriptor)
}

func (l *layout) files() kt.Layer {
	return append(slices.Clone(l.blobs),
		kt.Regular("oci-layout", `{"imageLayoutVersion":"1.0.0"}`, 0o644),
		kt.Regular("index.json", string(l.encode(object{"schemaVersion": 2, "manifests": l.listed})), 0o644))
}
