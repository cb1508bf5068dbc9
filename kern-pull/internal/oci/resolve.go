package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// MaxIndexDepth limits indexes that list indexes. It counts the manifest at the end.
const MaxIndexDepth = 4

// ErrTooDeep is the error for more than MaxIndexDepth.
var ErrTooDeep = fmt.Errorf("its indexes are nested more than %d deep", MaxIndexDepth-1)

// A Platform is the one that the user asked for. The zero value is this machine's.
// It is the value of a --platform flag.
type Platform struct{ asked *v1.Platform }

// Set parses OS/ARCH[/VARIANT].
func (p *Platform) Set(text string) error {
	parsed, err := platforms.Parse(text)
	if err != nil || parsed.OS != "linux" {
		return errors.New("give a Linux platform, such as linux/amd64 or linux/arm/v7")
	}
	p.asked = &parsed
	return nil
}

// Type names the value in help.
func (p *Platform) Type() string { return "OS/ARCH" }

func (p *Platform) String() string {
	if p.asked == nil {
		return ""
	}
	return platforms.Format(*p.asked)
}

func (p Platform) spec() v1.Platform {
	if p.asked == nil {
		return platforms.DefaultSpec()
	}
	return *p.asked
}

// Runs reports whether programs for the platform of a record run on p.
func (p Platform) Runs(platform string) bool {
	parsed, err := platforms.Parse(platform)
	return err == nil && platforms.Only(p.spec()).Match(parsed)
}

// check lets a foreign architecture pass unless a platform was asked for, as an emulator may run it.
func (p Platform) check(found v1.Platform) error {
	switch {
	case found.OS != "linux":
		return fmt.Errorf("it is an image for %.40q, and kern runs Linux images", found.OS)
	case p.asked != nil && !platforms.Only(*p.asked).Match(found):
		return fmt.Errorf("it is for %.100s, not %s; leave out --platform", platforms.Format(found), p.String())
	}
	return nil
}

// IsImage reports whether an entry of an index may lead to an image. The others, such as signatures and
// attestations and all of a type that kern does not know, must be passed over.
func IsImage(entry v1.Descriptor) bool {
	return slices.Contains(documentTypes, entry.MediaType) && (entry.Platform == nil || entry.Platform.OS != "unknown") &&
		slices.Contains([]string{"", v1.MediaTypeImageConfig, dockerConfigType}, entry.ArtifactType)
}

// documentTypes has the empty one, since some tools leave it out.
var documentTypes = []string{
	"", v1.MediaTypeImageManifest, v1.MediaTypeImageIndex,
	"application/vnd.docker.distribution.manifest.v2+json", "application/vnd.docker.distribution.manifest.list.v2+json",
}

// Choose picks the entry of an index that suits p best.
func (p Platform) Choose(entries []v1.Descriptor) (v1.Descriptor, error) {
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry v1.Descriptor) bool { return !IsImage(entry) })
	matcher := platforms.Only(p.spec())
	var best *v1.Descriptor
	var offered []string
	for _, entry := range entries {
		if entry.Platform == nil {
			continue
		}
		offered = append(offered, platforms.Format(*entry.Platform))
		if matcher.Match(*entry.Platform) && (best == nil || matcher.Less(*entry.Platform, *best.Platform)) {
			best = &entry
		}
	}
	if best != nil {
		return *best, nil
	}
	if at := slices.IndexFunc(entries, func(e v1.Descriptor) bool { return e.Platform == nil }); at >= 0 {
		return entries[at], nil
	}
	if len(offered) == 0 {
		return v1.Descriptor{}, errors.New("its index lists no image")
	}
	return v1.Descriptor{}, fmt.Errorf("it has no image for %s; choose one of %.400s with --platform", platforms.Format(p.spec()), strings.Join(offered, ", "))
}

// ReadManifest fetches and verifies a manifest or an index.
func ReadManifest(ctx context.Context, source Source, descriptor v1.Descriptor) ([]byte, error) {
	if err := checkDigest(descriptor.Digest); err != nil {
		return nil, err
	}
	raw, err := source.Manifest(ctx, string(descriptor.Digest))
	if err != nil {
		return nil, err
	}
	return raw, cmp.Or(Verify("manifest", string(descriptor.Digest), digest.FromBytes(raw)), VerifySize("manifest "+string(descriptor.Digest), descriptor.Size, int64(len(raw))))
}

// Resolve follows raw, a manifest or an index, to the image for a platform.
func Resolve(ctx context.Context, source Source, raw []byte, want Platform) (*Image, error) {
	for range MaxIndexDepth {
		var document struct {
			v1.Manifest
			Manifests []v1.Descriptor
		}
		switch err := json.Unmarshal(raw, &document); {
		case err != nil:
			return nil, fmt.Errorf("its manifest is not valid: %w", err)
		case document.SchemaVersion != 2:
			return nil, fmt.Errorf("its manifest has schema version %d and kern reads version 2; push it again with a current tool", document.SchemaVersion)
		case document.Manifests == nil:
			return readImage(ctx, source, raw, document.Manifest, want)
		case document.Layers != nil:
			// Other tools could see another image under the same digest.
			return nil, errors.New("its manifest is both an index and an image; rebuild the image")
		}
		chosen, err := want.Choose(document.Manifests)
		if err != nil {
			return nil, err
		}
		if raw, err = ReadManifest(ctx, source, chosen); err != nil {
			return nil, err
		}
	}
	return nil, ErrTooDeep
}
