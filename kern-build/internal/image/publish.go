package image

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/term"

	"kern/kern-build/internal/layer"
	"kern/lib/decompress"
	"kern/lib/imageconfig"
	"kern/lib/imagename"
	"kern/lib/imagestore"
)

// ParseName takes the name that a new image is to have.
func ParseName(text string) (string, error) {
	name, err := imagename.Parse(text)
	if err == nil && name.Digest != "" {
		err = fmt.Errorf("%s has a digest, which only a registry gives; use a tag", text)
	}
	return name.String(), cmp.Or(err, imagestore.CheckName(name))
}

// Publish stores the image under any number of full names, and returns the line for the first.
func (image *Image) Publish(store *layer.Store, names []string) (imagestore.Line, error) {
	record, documents, err := image.describe(store)
	if err != nil {
		return imagestore.Line{}, err
	}
	draft, err := store.Draft(record, store.Space.Key())
	if err != nil {
		return imagestore.Line{}, err
	}
	defer draft.Close()
	for _, document := range documents {
		if path, stored := draft.Blob(imageconfig.Digest(document)); !stored {
			err = cmp.Or(err, os.WriteFile(path, document, 0o600))
		}
	}
	if err != nil {
		return imagestore.Line{}, err
	}
	lines := make([]imagestore.Line, len(names))
	for i, name := range names {
		lines[i] = imagestore.Line{Image: name, ID: record.ID}
	}
	return append(lines, imagestore.Line{Image: record.ID, ID: record.ID})[0], draft.Publish(record, lines)
}

// describe returns the record, the configuration and the manifest.
func (image *Image) describe(store *layer.Store) (record imagestore.Image, documents [2][]byte, err error) {
	image.RootFS = v1.RootFS{Type: "layers", DiffIDs: []digest.Digest{}}
	manifest := v1.Manifest{MediaType: v1.MediaTypeImageManifest, Layers: []v1.Descriptor{}}
	manifest.SchemaVersion = 2
	for _, layer := range image.Layers {
		descriptor, err := describeLayer(store, layer)
		if err != nil {
			return record, documents, err
		}
		image.RootFS.DiffIDs, manifest.Layers = append(image.RootFS.DiffIDs, digest.Digest(layer.DiffID)), append(manifest.Layers, descriptor)
	}
	config, err := json.Marshal(image.DockerOCIImage)
	if err == nil && len(config) > maxConfigSize {
		err = fmt.Errorf("the image's configuration is larger than the limit of %d MiB; shorten its instructions and labels", maxConfigSize>>20)
	}
	if err == nil {
		record, err = imageconfig.Record(config)
	}
	if err != nil {
		return record, documents, err
	}
	manifest.Config = v1.Descriptor{MediaType: v1.MediaTypeImageConfig, Digest: digest.Digest(record.ID), Size: int64(len(config))}
	encoded, err := json.Marshal(manifest)
	record.Manifest, record.Layers = imageconfig.Digest(encoded), append([]imagestore.Layer{}, image.Layers...)
	return record, [2][]byte{config, encoded}, err
}

// maxConfigSize is the most that kern and Podman will read.
const maxConfigSize = 4 << 20

func describeLayer(store *layer.Store, layer imagestore.Layer) (v1.Descriptor, error) {
	if layer.Skeleton {
		return v1.Descriptor{MediaType: v1.MediaTypeImageLayer, Digest: digest.Digest(layer.DiffID), Size: layer.DiffSize}, nil
	}
	descriptor := v1.Descriptor{MediaType: v1.MediaTypeImageLayer, Digest: digest.Digest(layer.Blob), Size: layer.Size}
	blob, err := os.Open(store.BlobPath(layer.Blob))
	if err != nil {
		return descriptor, err
	}
	defer blob.Close()
	start, err := io.ReadAll(io.LimitReader(blob, decompress.MagicSize))
	if format := decompress.Detect(start); format != decompress.None {
		descriptor.MediaType += "+" + string(format)
	}
	return descriptor, err
}

// Announce prints an image: for a program as one JSON line, and for a person as a sentence.
func Announce(verb string, line imagestore.Line) error {
	if !term.IsTerminal(int(os.Stdout.Fd())) {
		return json.NewEncoder(os.Stdout).Encode(line)
	} else if line.Image == line.ID {
		line.Image = "an image with no name"
	}
	_, err := fmt.Printf("%s %s (id %s)\n", verb, line.Image, imagestore.ShortID(line.ID))
	return err
}
