package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/kern-pull/internal/registry"
	"kern/lib/cli"
	"kern/lib/imagename"
)

// A referrer is a manifest or an index with a subject. A registry that lacks the referrers API
// leaves it to clients to list those, in an index under a tag made of the subject's digest.
type referrer struct {
	entry      v1.Descriptor
	subject    digest.Digest
	copiedFrom string // a repository, if it is part of an index
}

func (j *job) noteReferrer(manifest []byte, copiedFrom string) {
	var document v1.Manifest // which has all that is needed of an index too
	if json.Unmarshal(manifest, &document) != nil || document.Subject == nil {
		return
	}
	kind := v1.MediaTypeImageManifest
	if document.Config.Digest == "" {
		kind = v1.MediaTypeImageIndex
	}
	j.referrers = append(j.referrers, referrer{v1.Descriptor{
		MediaType: cmp.Or(document.MediaType, kind), Digest: digest.FromBytes(manifest), Size: int64(len(manifest)),
		ArtifactType: cmp.Or(document.ArtifactType, document.Config.MediaType), Annotations: document.Annotations,
	}, document.Subject.Digest, copiedFrom})
}

// listReferrers cannot fail the push: containers/image hides the header that tells whether the registry needs a list.
func (j *job) listReferrers(ctx context.Context) {
	for _, r := range j.referrers {
		if err := j.list(ctx, r); err != nil {
			cli.Notice("the push is complete, but %s is not in the list of what refers to %.140q: %v", r.entry.Digest, r.subject, err)
		}
	}
}

func (j *job) list(ctx context.Context, r referrer) error {
	if err := r.subject.Validate(); err != nil {
		return err
	}
	tag := fmt.Sprintf(":%s-%.64s", r.subject.Algorithm(), r.subject.Encoded())
	// Its repository is in this same registry, and shows whether lists are kept there. Attestations would otherwise add a tag for each platform.
	if r.copiedFrom != "" {
		if _, source, err := j.readList(ctx, r.copiedFrom+tag); err != nil || len(source.Manifests) == 0 {
			return err
		}
	}
	name, list, err := j.readList(ctx, j.name.Repository()+tag)
	if err != nil || slices.ContainsFunc(list.Manifests, func(entry v1.Descriptor) bool { return entry.Digest == r.entry.Digest }) {
		return err
	}
	list.Manifests = append(list.Manifests, r.entry)
	encoded, _ := json.Marshal(list) // it is plain data
	destination, err := registry.Create(ctx, name, j.login)
	if err != nil {
		return err
	}
	return destination.PutManifest(ctx, encoded)
}

// readList gives an empty list only for a tag that is missing, so that one which it cannot read is never replaced.
func (j *job) readList(ctx context.Context, ref string) (name imagename.Name, list v1.Index, err error) {
	if name, err = imagename.Parse(ref); err != nil {
		return name, list, err
	}
	_, raw, err := registry.Open(ctx, name, j.login)
	if errors.Is(err, registry.ErrMissing) {
		return name, v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex}, nil
	}
	if err == nil && (json.Unmarshal(raw, &list) != nil || list.Manifests == nil || list.MediaType != "" && list.MediaType != v1.MediaTypeImageIndex) {
		err = fmt.Errorf("%s is not an OCI index", name.Short())
	}
	return name, list, err
}
