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
		return Unsuitable{error: fmt.Errorf("it is an image for %.40q, and kern runs Linux images", found.OS)}
	case p.asked != nil && !platforms.Only(*p.asked).Match(found):
		return Unsuitable{error: fmt.Errorf("it is for %.100s, not %s; leave out --platform", platforms.Format(found), p.String())}
	}
	return nil
}

// IsImage reports whether an entry of an index may lead to an image. The others, such as signatures and
// attestations and all of a type that kern does not know, must be passed over.
func IsImage(entry v1.Descriptor) bool {
	typed := entry.MediaType == "" || slices.Contains(documentTypes, entry.MediaType) // some tools leave it out
	return typed && (entry.Platform == nil || entry.Platform.OS != "unknown") &&
		slices.Contains([]string{"", v1.MediaTypeImageConfig, dockerConfigType}, entry.ArtifactType)
}

var (
	manifestTypes = []string{v1.MediaTypeImageManifest, "application/vnd.docker.distribution.manifest.v2+json"}
	indexTypes    = []string{v1.MediaTypeImageIndex, "application/vnd.docker.distribution.manifest.list.v2+json"}
	documentTypes = slices.Concat(manifestTypes, indexTypes)
)

// candidates are the entry of an index that suits p best or, if none does, those that name no platform.
func (p Platform) candidates(entries []v1.Descriptor) ([]v1.Descriptor, error) {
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
		return []v1.Descriptor{*best}, nil
	}
	if entries = slices.DeleteFunc(entries, func(e v1.Descriptor) bool { return e.Platform != nil }); len(entries) > 0 {
		return entries, nil
	}
	if len(offered) == 0 {
		return nil, Unsuitable{errors.New("its index lists no image"), true}
	}
	return nil, Unsuitable{error: fmt.Errorf("it has no image for %s; choose one of %.400s with --platform", platforms.Format(p.spec()), strings.Join(offered, ", "))}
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

// An Unsuitable error is for what is sound, but no image for the platform. Where there is a choice it is passed over.
type Unsuitable struct {
	error
	Artifact bool // it is no container image at all, such as a signature or a chart
}

// maxManifests bounds the search of indexes whose entries name no platform.
const maxManifests = 64

// Resolve follows raw, a manifest or an index, to the image for a platform.
func Resolve(ctx context.Context, source Source, raw []byte, want Platform) (*Image, error) {
	return (&search{source: source, want: want}).follow(ctx, raw, MaxIndexDepth)
}

type search struct {
	source Source
	want   Platform
	read   int // manifests
}

func (s *search) follow(ctx context.Context, raw []byte, depth int) (*Image, error) {
	var document struct {
		v1.Manifest
		Manifests []v1.Descriptor
	}
	switch err := json.Unmarshal(raw, &document); {
	case err != nil:
		return nil, fmt.Errorf("its manifest is not valid: %w", err)
	case document.SchemaVersion != 2:
		return nil, fmt.Errorf("its manifest has schema version %d and kern reads version 2; push it again with a current tool", document.SchemaVersion)
	case (document.Manifests != nil || slices.Contains(indexTypes, document.MediaType)) &&
		(document.Layers != nil || slices.Contains(manifestTypes, document.MediaType)):
		// Other tools could see another image under the same digest.
		return nil, errors.New("its manifest is both an index and an image; rebuild the image")
	case document.Manifests == nil:
		return readImage(ctx, s.source, raw, document.Manifest, s.want)
	case depth == 1:
		return nil, ErrTooDeep
	}
	entries, passedOver := s.want.candidates(document.Manifests)
	var foreign *Image
	for _, entry := range entries {
		image, err := s.open(ctx, entry, depth-1)
		switch _, unsuitable := errors.AsType[Unsuitable](err); {
		case unsuitable:
			passedOver = cmp.Or(passedOver, err)
		case err != nil || s.want.Runs(image.Record.Platform):
			return image, err
		default:
			foreign = cmp.Or(foreign, image)
		}
	}
	if foreign != nil {
		return foreign, nil
	}
	return nil, passedOver
}

func (s *search) open(ctx context.Context, entry v1.Descriptor, depth int) (*Image, error) {
	if s.read++; s.read > maxManifests {
		return nil, fmt.Errorf("none of its first %d manifests is for %s; list each with its platform", maxManifests, platforms.Format(s.want.spec()))
	}
	raw, err := ReadManifest(ctx, s.source, entry)
	if err != nil {
		return nil, err
	}
	return s.follow(ctx, raw, depth)
}

// CheckServedAs refuses a document that names one type and was served as another, since tools could differ on which it is.
// A server that knows nothing of images may call it anything else.
func CheckServedAs(raw []byte, served string) error {
	var document struct{ MediaType string }
	if json.Unmarshal(raw, &document) == nil && document.MediaType != "" && document.MediaType != served && slices.Contains(documentTypes, served) {
		return fmt.Errorf("its manifest has the type %.100q, but the registry serves it as %s; push the image again", document.MediaType, served)
	}
	return nil
}
