package main

import (
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	kt "kern/lib/kerntest"
)

func listTag(subject v1.Descriptor) string { return ":sha256-" + subject.Digest.Encoded() }

// referrerTo adds an image, and returns it as a list of referrers is to have it.
func (l *layout) referrerTo(subject v1.Descriptor, id string) v1.Descriptor {
	notes := map[string]string{"id": id}
	image := bare(l.image(func(m *v1.Manifest, _ *v1.Image) { m.Subject, m.Annotations = new(bare(subject)), notes }, small(id).Layers[0].Tar(l.t)))
	image.ArtifactType, image.Annotations = v1.MediaTypeImageConfig, notes
	return image
}

func publishAs(l *layout, top v1.Descriptor, name string) string {
	l.listed = nil
	top.ArtifactType = ""
	l.list(top, "app")
	return l.publish(l.t, name)
}

func listsReferrers(t *testing.T, name string, want ...v1.Descriptor) {
	t.Helper()
	if got := kt.Decode[v1.Index](t, rawManifest(t, name)); got.MediaType != v1.MediaTypeImageIndex || !reflect.DeepEqual(got.Manifests, want) {
		t.Fatalf("%s is %+v, and should list %+v", name, got, want)
	}
}

func TestAnImageWithASubjectIsListedOnce(t *testing.T) {
	t.Parallel()
	u, l, registry := as(t, kt.User), newLayout(t), kt.StartRegistry(t)
	subject := l.image(nil, small("subject").Layers[0].Tar(t))
	first, second := l.referrerTo(subject, "first"), l.referrerTo(subject, "second")
	firstID, secondID := u.pull(publishAs(l, first, registry.Host+"/from:1")).ID, u.pull(publishAs(l, second, registry.Host+"/from:2")).ID
	var hidden atomic.Bool
	to := proxy(t, registry, func(w http.ResponseWriter, r *http.Request) bool {
		hide := hidden.Load() && r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/manifests/sha256-")
		if hide {
			http.Error(w, `{"errors": [{"code": "DENIED"}]}`, http.StatusUnauthorized)
		}
		return hide
	}) + "/app"
	list := registry.Host + "/app" + listTag(subject)

	u.do("push", "-q", firstID, to).Exits(0).Quietly()
	listsReferrers(t, list, first)
	hidden.Store(true)
	u.do("push", secondID, to).Exits(0).Says("the push is complete", "refuses access")
	listsReferrers(t, list, first)
	hidden.Store(false)
	for _, id := range []string{secondID, firstID} {
		u.do("push", "-q", id, to).Exits(0).Quietly()
	}
	listsReferrers(t, list, first, second)

	publishAs(l, subject, list)
	u.do("push", firstID, to).Exits(0).Says("is not an OCI index")
	kt.Equal(t, "what had the tag", digestIn(t, list), string(subject.Digest))
}

func TestAPartOfAnIndexIsListedWhereItsSourceListsIt(t *testing.T) {
	t.Parallel()
	u, l, host := as(t, kt.User), newLayout(t), kt.StartRegistry(t).Host
	subject := l.image(nil, small("subject").Layers[0].Tar(t))
	attestation := l.referrerTo(subject, "attestation")
	part := attestation
	part.ArtifactType, part.Platform = "", &v1.Platform{OS: "unknown", Architecture: "unknown"}
	from := publishAs(l, l.index(subject, part), host+"/from")
	u.pull(from)
	u.do("push", "-q", from, host+"/plain").Exits(0).Quietly()
	u.do("pull", host+"/plain"+listTag(subject)).Refuses("no such image")

	u.push(u.pull(from+"@"+string(attestation.Digest)).ID, from+":attestation")
	u.do("push", "-q", from, host+"/listed").Exits(0).Quietly()
	listsReferrers(t, host+"/listed"+listTag(subject), attestation)
}
