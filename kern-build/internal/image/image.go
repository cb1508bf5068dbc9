// Package image holds an image in the making: its layers, and the configuration that instructions change.
package image

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	docker "github.com/moby/docker-image-spec/specs-go/v1"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/kern-build/internal/layer"
	"kern/lib/imagestore"
)

// An Image is a configuration and the layers that go with it.
type Image struct {
	docker.DockerOCIImage
	Layers layer.Stack `json:"-"`
}

// Scratch returns the empty image.
func Scratch(platform v1.Platform) *Image {
	var image Image
	image.Platform, image.Config.WorkingDir = platform, "/"
	return &image
}

// Read returns a stored image, which the caller holds.
func Read(store *layer.Store, record imagestore.Image) (*Image, error) {
	document, err := os.ReadFile(store.BlobPath(record.ID))
	if err != nil {
		return nil, err
	}
	image := &Image{Layers: record.Layers}
	if err := json.Unmarshal(document, &image.DockerOCIImage); err != nil {
		return nil, fmt.Errorf("the image's configuration is not valid: %w", err)
	}
	if image.OS == "" {
		image.OS = "linux"
	}
	// Docker and Podman want one entry for each layer, which not every base has.
	told := 0
	for _, entry := range image.History {
		if !entry.EmptyLayer {
			told++
		}
	}
	if told > len(image.Layers) {
		image.History, told = nil, 0
	}
	for range len(image.Layers) - told {
		image.History = append(image.History, v1.History{Created: image.Created})
	}
	return image, nil
}

// Clone returns a copy that instructions may change.
func (image *Image) Clone() *Image {
	clone := *image
	c := &clone.Config
	c.ExposedPorts, c.Volumes, c.Labels = maps.Clone(c.ExposedPorts), maps.Clone(c.Volumes), maps.Clone(c.Labels)
	c.Env, c.OnBuild, clone.History = slices.Clone(c.Env), slices.Clone(c.OnBuild), slices.Clone(clone.History)
	return &clone
}

// Record adds an instruction to the history, with its layer if it has one. One that
// took no time of its own has that of the last, so that a cached build gives the same image.
func (image *Image) Record(entry v1.History, step imagestore.Step) (err error) {
	if !step.Created.IsZero() && (image.Created == nil || step.Created.After(*image.Created)) {
		image.Created = new(step.Created.UTC())
	}
	entry.Created, entry.EmptyLayer = image.Created, step.Layer == nil
	if image.History = append(image.History, entry); step.Layer != nil {
		image.Layers, err = image.Layers.With(*step.Layer)
	}
	return err
}

// Backdate gives the image, and its history from an entry on, a fixed time.
func (image *Image) Backdate(epoch time.Time, first int) {
	image.Created = new(epoch.UTC())
	for i := first; i < len(image.History); i++ {
		image.History[i].Created = image.Created
	}
}
