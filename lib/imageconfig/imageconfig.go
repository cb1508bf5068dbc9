// Package imageconfig reads an image's configuration, in the OCI's format and in Docker's.
package imageconfig

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"kern/lib/imagename"
	"kern/lib/imagestore"
)

// configuration holds only the fields that kern reads, so that no other can fail to parse.
type configuration struct {
	OS, Architecture, Variant, Created string

	Config struct {
		Entrypoint, Cmd, Env, Shell  []string
		WorkingDir, User, StopSignal string
		Volumes                      map[string]struct{}
		Labels                       map[string]string
		Healthcheck                  *struct {
			Test                                          []string
			Interval, Timeout, StartPeriod, StartInterval time.Duration
			Retries                                       int
		}
	}
	RootFS struct {
		Type    string
		DiffIDs []string `json:"diff_ids"`
	}
}

// Record returns as much of an image's record as its configuration tells: all but
// the manifest, and of each layer the diff id and the folder.
func Record(document []byte) (imagestore.Image, error) {
	var c configuration
	if err := json.Unmarshal(document, &c); err != nil {
		return imagestore.Image{}, fmt.Errorf("its configuration is not valid: %w", err)
	}
	if c.RootFS.Type != "layers" && c.RootFS.Type != "" {
		return imagestore.Image{}, fmt.Errorf("its root file system has the type %.100q, and kern reads only layers", c.RootFS.Type)
	}
	if check := c.Config.Healthcheck; check != nil && len(c.Config.Shell) > 0 && len(check.Test) > 1 && check.Test[0] == "CMD-SHELL" {
		check.Test = slices.Concat([]string{"CMD"}, c.Config.Shell, check.Test[1:])
	}
	record := imagestore.Image{
		ID:       Digest(document),
		Platform: path.Join(cmp.Or(c.OS, "linux"), c.Architecture, c.Variant),
		Config: imagestore.Config{
			Entrypoint: c.Config.Entrypoint, Cmd: c.Config.Cmd, Env: c.Config.Env,
			WorkingDir: c.Config.WorkingDir, User: c.Config.User, StopSignal: c.Config.StopSignal,
			Volumes: slices.Sorted(maps.Keys(c.Config.Volumes)), Labels: c.Config.Labels,
			Healthcheck: (*imagestore.Healthcheck)(c.Config.Healthcheck),
		},
		Layers: []imagestore.Layer{},
	}
	if created, err := time.Parse(time.RFC3339, c.Created); err == nil && !created.IsZero() {
		record.Created = created.UTC().Format(time.RFC3339)
	}
	chain := ""
	for _, diffID := range c.RootFS.DiffIDs {
		if !imagename.IsDigest(diffID) {
			return record, fmt.Errorf("it refers to %.100q, which is not a sha256 digest; rebuild the image", diffID)
		}
		chain = ChainID(chain, diffID)
		record.Layers = append(record.Layers, imagestore.Layer{DiffID: diffID, Folder: Folder(chain)})
	}
	return record, nil
}

// Digest is that of a document.
func Digest(document []byte) string {
	return fmt.Sprintf("%s%x", imagename.DigestPrefix, sha256.Sum256(document))
}

// ChainID names a layer together with those below it, whose chain id is empty if there are none.
func ChainID(below, diffID string) string {
	if below == "" {
		return diffID
	}
	return Digest([]byte(below + " " + diffID))
}

// Folder is the name of the folder of the layer with a chain id.
func Folder(chainID string) string { return imagestore.Hex(chainID)[:imagestore.FolderNameLength] }
