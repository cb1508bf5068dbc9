package main

import (
	"net/http"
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
	equal(t, "lines", strings.Count(said, "\n"), 1)
}
