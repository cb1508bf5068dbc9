package main

import (
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	kt "kern/lib/kerntest"
)

func TestEntriesThatAreNoImagesArePassedOver(t *testing.T) {
	t.Parallel()
	u, l := as(t, kt.User), newLayout(t)
	image := l.image(nil, small("wanted").Layers[0].Tar(t))
	unknown, artifact := l.blob("application/xml", []byte("<a/>")), l.blob(v1.MediaTypeImageManifest, []byte("{}"))
	unknown.Platform, artifact.ArtifactType = image.Platform, "application/vnd.example.signature"
	l.list(unknown, "")
	l.list(l.index(artifact, unknown, l.index(unknown, image)), "app:1")
	u.load(l.files()).Exits(0).Quietly()
	u.inside("app:1", "cat id").Prints("wanted")
}

func TestAManifestMustHaveItsListedSize(t *testing.T) {
	t.Parallel()
	u, l := as(t, kt.User), newLayout(t)
	image := l.image(nil, small("").Layers[0].Tar(t))
	image.Size++
	l.list(l.index(image), "app:1")
	u.load(l.files()).Refuses("manifest", "does not have the size")
}

func TestWarningsOfARegistryAreShownOnce(t *testing.T) {
	t.Parallel()
	host := proxy(t, pushTwoLayers(t).Registry, func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Warning", `299 - "This image is deprecated."`)
		return false
	})
	said := as(t, kt.User).do("pull", host+"/app").Exits(0).Says(`the registry warns: "This image is deprecated."`).Stderr
	kt.Equal(t, "lines", strings.Count(said, "\n"), 1)
}

func (l *layout) imageFor(os, architecture string) v1.Descriptor {
	return l.image(func(_ *v1.Manifest, config *v1.Image) { config.OS, config.Architecture = os, architecture }, small(architecture).Layers[0].Tar(l.t))
}

// chart is an artifact of which only its manifest tells.
func (l *layout) chart() v1.Descriptor {
	return bare(l.image(func(manifest *v1.Manifest, _ *v1.Image) {
		manifest.Config = l.blob("application/vnd.cncf.helm.config.v1+json", []byte("{}"))
	}))
}

func bare(entry v1.Descriptor) v1.Descriptor {
	entry.Platform = nil
	return entry
}

func TestEntriesThatNameNoPlatformAreSearched(t *testing.T) {
	t.Parallel()
	u, l := as(t, kt.User), newLayout(t)
	foreign, own := l.imageFor("linux", "s390x"), l.imageFor("linux", runtime.GOARCH)
	l.list(l.index(l.index(foreign), l.index(own)), "nested:1")
	l.list(l.index(l.chart(), bare(foreign), bare(own)), "bare:1")
	u.load(l.files()).Exits(0).Quietly()
	u.inside("nested:1", "cat id").Prints(runtime.GOARCH)
	u.inside("bare:1", "cat id").Prints(runtime.GOARCH)

	l.listed = nil
	l.list(l.index(slices.Repeat([]v1.Descriptor{l.index(foreign)}, 1000)...), "wide:1")
	u.load(l.files()).Refuses("first 64 manifests")
}

func TestALayoutMayHoldArtifactsAndOtherSystems(t *testing.T) {
	t.Parallel()
	u, l := as(t, kt.User), newLayout(t)
	l.list(l.chart(), "chart:1")
	u.load(l.files()).Refuses("not a container image")
	l.list(l.imageFor("windows", "amd64"), "")
	l.list(l.image(func(manifest *v1.Manifest, _ *v1.Image) {
		manifest.Layers[0].MediaType = "application/vnd.dev.cosign.simplesigning.v1+json"
	}, []byte("{}")), "app:signature")
	l.list(l.imageFor("linux", runtime.GOARCH), "app:1")
	u.load(l.files()).Exits(0).Says("passed over 3 of the archive's 4 entries")
	u.inside("app:1", "cat id").Prints(runtime.GOARCH)
	l.list(l.imageFor("windows", "amd64"), "named:1")
	u.load(l.files()).Refuses("kern runs Linux images")
}

func TestAManifestMustBeOfTheTypeThatItNames(t *testing.T) {
	t.Parallel()
	u, l := as(t, kt.User), newLayout(t)
	l.list(l.image(func(manifest *v1.Manifest, _ *v1.Image) { manifest.MediaType = v1.MediaTypeImageIndex }, small("").Layers[0].Tar(t)), "app:1")
	u.load(l.files()).Refuses("both an index and an image")

	registry := pushTwoLayers(t).Registry
	servedAs := func(kind string) string {
		return proxy(t, registry, func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, "/manifests/") {
				return false
			}
			request, err := http.NewRequest(r.Method, "http://"+registry.Host+r.URL.Path, nil)
			kt.Must(t, err)
			request.Header = r.Header
			response, err := http.DefaultClient.Do(request)
			kt.Must(t, err)
			defer response.Body.Close()
			w.Header().Set("Content-Type", kind)
			io.Copy(w, response.Body)
			return true
		}) + "/app"
	}
	u.do("pull", servedAs(v1.MediaTypeImageIndex)).Refuses("serves it as " + v1.MediaTypeImageIndex)
	u.do("pull", servedAs("application/json; charset=utf-8")).Exits(0)
}

// The message and the detail of an error are optional.
func TestAnErrorIsKnownByItsCode(t *testing.T) {
	t.Parallel()
	u, l, registry := as(t, kt.User), newLayout(t), kt.StartRegistry(t)
	l.list(l.multiArch(), "app")
	pulled := u.pull(l.publish(t, kt.StartRegistry(t).Host+"/app"))
	for _, body := range []string{`{"code": "MANIFEST_UNKNOWN"}`, `{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}`} {
		name := proxy(t, registry, func(w http.ResponseWriter, r *http.Request) bool {
			asks := r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/manifests/")
			if asks {
				http.Error(w, `{"errors": [`+body+`]}`, http.StatusNotFound)
			}
			return asks
		}) + "/app"
		u.do("push", pulled.Image, name).Exits(0).Says("only the stored image")
		u.do("pull", name).Refuses("no such image")
	}
}
