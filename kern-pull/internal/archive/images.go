package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/kern-pull/internal/oci"
	"kern/lib/decompress"
)

const (
	dockerListing  = "manifest.json"
	containerdName = "io.containerd.image.name"
)

// An Entry is an image of an archive.
type Entry struct {
	Manifest []byte // or an index
	Names    []string
}

// Entries lists the images. An archive in both formats is read as OCI, which keeps its manifests.
func (a *Archive) Entries(ctx context.Context) (entries []Entry, err error) {
	if a.has(v1.ImageIndexFile) {
		entries, err = a.ociEntries(ctx)
	}
	if err == nil && len(entries) == 0 && a.has(dockerListing) {
		entries, err = a.dockerEntries()
	}
	if err == nil && len(entries) == 0 {
		err = errors.New("it lists no image in a manifest.json or an index.json; write it with 'docker save', not 'docker export'")
	}
	return entries, err
}

func (a *Archive) decode(name string, into any) ([]byte, error) {
	content, err := a.document(name)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(content, into); err != nil {
		return nil, fmt.Errorf("%.200q is not valid: %w; save the image again", name, err)
	}
	return content, nil
}

func (a *Archive) ociEntries(ctx context.Context) ([]Entry, error) {
	var index v1.Index
	if _, err := a.decode(v1.ImageIndexFile, &index); err != nil {
		return nil, err
	}
	// Descriptors with one name are that image for several platforms.
	var groups [][]v1.Descriptor
	groupOf := map[string]int{}
	for _, descriptor := range index.Manifests {
		if !oci.IsImage(descriptor) || descriptor.Annotations["io.containerd.manifest.subject"] != "" {
			continue
		}
		name := nameOf(descriptor)
		if at, seen := groupOf[name]; seen && name != "" {
			groups[at] = append(groups[at], descriptor)
		} else {
			groupOf[name], groups = len(groups), append(groups, []v1.Descriptor{descriptor})
		}
	}
	entries := make([]Entry, len(groups))
	for i, group := range groups {
		var err error
		if len(group) == 1 {
			entries[i].Manifest, err = oci.ReadManifest(ctx, a, group[0])
		} else {
			entries[i].Manifest, err = json.Marshal(v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, Manifests: group})
		}
		if err != nil {
			return nil, err
		}
		if name := nameOf(group[0]); name != "" {
			entries[i].Names = []string{name}
		}
	}
	return entries, nil
}

// nameOf does not take a bare word, which by the OCI's convention is only a tag.
func nameOf(descriptor v1.Descriptor) string {
	for _, key := range []string{containerdName, v1.AnnotationRefName} {
		if name := descriptor.Annotations[key]; strings.ContainsAny(name, "/:") {
			return name
		}
	}
	return ""
}

// dockerEntries writes the manifests that Docker's own format lacks.
func (a *Archive) dockerEntries() ([]Entry, error) {
	var listing []struct {
		Config           string
		RepoTags, Layers []string
	}
	if _, err := a.decode(dockerListing, &listing); err != nil {
		return nil, err
	}
	var entries []Entry
	for _, image := range listing {
		var config struct{ RootFS v1.RootFS }
		content, err := a.decode(image.Config, &config)
		if err != nil {
			return nil, err
		}
		manifest := v1.Manifest{
			Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest,
			Config: v1.Descriptor{MediaType: v1.MediaTypeImageConfig, Digest: digest.FromBytes(content), Size: int64(len(content))},
			Layers: make([]v1.Descriptor, len(image.Layers)),
		}
		a.alias(manifest.Config.Digest, image.Config)
		// Too few diff ids are for oci.Resolve to refuse.
		diffIDs := slices.Concat(config.RootFS.DiffIDs, make([]digest.Digest, len(image.Layers)))
		for i, name := range image.Layers {
			if manifest.Layers[i], err = a.describeLayer(name, diffIDs[i]); err != nil {
				return nil, err
			}
		}
		encoded, _ := json.Marshal(manifest)
		entries = append(entries, Entry{encoded, image.RepoTags})
	}
	return entries, nil
}

// describeLayer reads a layer only if it is compressed. Otherwise its digest is its diff id.
func (a *Archive) describeLayer(name string, diffID digest.Digest) (v1.Descriptor, error) {
	content, err := a.open(name)
	if err != nil {
		return v1.Descriptor{}, err
	}
	layer := v1.Descriptor{MediaType: v1.MediaTypeImageLayer, Digest: diffID, Size: content.Size()}
	start := make([]byte, decompress.MagicSize)
	n, _ := content.ReadAt(start, 0) // an error shows again when the layer is read
	if format := decompress.Detect(start[:n]); format != decompress.None {
		layer.MediaType += "+" + string(format)
		if layer.Digest, err = digest.FromReader(content); err != nil {
			return layer, err
		}
	}
	a.alias(layer.Digest, name)
	return layer, nil
}

// alias lets Blob find a file by its digest.
func (a *Archive) alias(digest digest.Digest, name string) {
	if blob := blobName(string(digest)); !a.has(blob) {
		a.parts[blob] = part{link: name}
	}
}
