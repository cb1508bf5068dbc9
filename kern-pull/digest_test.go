package main

import (
	"net/http"
	"sync/atomic"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/lib/imagestore"
	kt "kern/lib/kerntest"
)

func TestPullThenPushKeepsTheDigest(t *testing.T) {
	t.Parallel()
	image := kt.Image{Name: "app", Layers: []kt.Layer{noisyLayer(1), {file("etc/k").Owned(0, 7)}}}
	plain := newLayout(t)
	plain.list(plain.image(nil, noisyLayer(1).Tar(t)), "app")
	for name, publish := range map[string]func(*testing.T, *kt.Registry) string{
		"docker": func(_ *testing.T, r *kt.Registry) string { return r.Push(image, "--format=v2s2") },
		"zstd": func(_ *testing.T, r *kt.Registry) string {
			return r.Push(image, "--format=oci", "--dest-compress-format=zstd")
		},
		"plain": func(t *testing.T, r *kt.Registry) string { return plain.publish(t, r.Host+"/app") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, to := as(t, kt.NoRange), kt.StartRegistry(t).Host
			pulled := u.pull(publish(t, kt.StartRegistry(t)))
			u.do("tag", pulled.Image, to+"/tagged").Exits(0)
			u.do("rmi", pulled.Image).Exits(0)
			kt.Equal(t, "reported", u.push(to+"/tagged").Digest, pulled.Digest)
			kt.Equal(t, "in the registry", digestIn(t, to+"/tagged"), pulled.Digest)
			kt.Equal(t, "by id", u.push(pulled.ID, to+"/direct").Digest, pulled.Digest)
			kt.Equal(t, "pulled again", as(t, kt.User).pull(to+"/direct").ID, pulled.ID)
		})
	}
}

// publish copies the one image or index of a layout to a registry, byte for byte.
func (l *layout) publish(t *testing.T, name string) string {
	kt.Skopeo(t, "copy", "--all", "--preserve-digests", "--dest-tls-verify=false", "oci-archive:"+tempFile(t, l.files().Tar(t)), "docker://"+name)
	return name
}

func TestOneImageUnderSeveralManifests(t *testing.T) {
	t.Parallel()
	image := kt.Image{Name: "app", Layers: []kt.Layer{noisyLayer(1)}}
	zstdRegistry, u := kt.StartRegistry(t), as(t, kt.User)
	zstdRegistry.Push(image, "--format=oci", "--dest-compress-format=zstd")
	seen := watch(t, zstdRegistry)
	gzipName, zstdName := kt.StartRegistry(t).Host+"/app", seen.host+"/app"

	// The same image, first without compression, then as kern compresses it, then as zstd.
	first := as(t, kt.User)
	first.pull(zstdName)
	plain := newLayout(t)
	config := readFile(t, first.store().BlobPath(first.image(zstdName).ID))
	plain.list(plain.image(func(m *v1.Manifest, _ *v1.Image) { m.Config = plain.blob(v1.MediaTypeImageConfig, config) }, noisyLayer(1).Tar(t)), "app:loaded")
	other := as(t, kt.User)
	other.load(plain.files()).Exits(0)
	other.push("app:loaded", gzipName)
	u.load(plain.files()).Exits(0)
	seen.was(t, 0, 0, 1)

	gzipped, zstd := u.pull(gzipName), u.pull(zstdName)
	kt.Equal(t, "ids", gzipped.ID, zstd.ID)
	kt.Equal(t, "the same digest", gzipped.Digest == zstd.Digest, false)
	u.pull(zstdName)
	seen.was(t, 0, 0, 1)
	u.do("gc").Exits(0)
	to := kt.StartRegistry(t).Host
	for _, pulled := range []imagestore.Line{gzipped, zstd} {
		kt.Equal(t, pulled.Image, u.push(pulled.Image, to+"/app").Digest, pulled.Digest)
		kt.Equal(t, "in the registry", digestIn(t, to+"/app"), pulled.Digest)
	}

	// An archive brings its manifest too, also to a store that has the image.
	archive := u.do("save", zstd.Image).Exits(0).Stdout
	other.WriteFile("zstd.tar", archive, 0o644)
	other.do("load", "-i", "zstd.tar").Exits(0)
	kt.Equal(t, "after save and load", other.push(zstdName, to+"/loaded").Digest, zstd.Digest)

	kt.Equal(t, "blobs", len(u.glob("images/blobs/*/*")), 1+3*2)
	u.do("rmi", gzipName, zstdName).Exits(0)
	kt.Equal(t, "blobs once the names are gone", len(u.glob("images/blobs/*/*")), 1+2)
	u.do("rmi", "app:loaded").Exits(0)
	u.hasNothingStored()
}

func TestPushOfOnePlatformOfAnIndex(t *testing.T) {
	t.Parallel()
	registry, u := kt.StartRegistry(t), as(t, kt.User)
	layout := newLayout(t)
	layout.list(layout.multiArch(), "multi")
	var mounts atomic.Bool
	mounts.Store(true)
	host := proxy(t, registry, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("mount") && !mounts.Load() {
			r.URL.RawQuery = ""
		}
		return false
	})
	pulled := u.pull(layout.publish(t, host+"/multi:1"))

	for _, name := range []string{"/multi:1", "/multi:2", "/mounted:1", "/copied:1"} {
		mounts.Store(name != "/copied:1")
		u.do("tag", pulled.Image, host+name).Exits(0)
		kt.Equal(t, name, kt.Decode[imagestore.Line](t, u.do("push", "-q", host+name).Exits(0).Quietly().Stdout).Digest, pulled.Digest)
		kt.Equal(t, name+" in the registry", digestIn(t, host+name), pulled.Digest)
		other := as(t, kt.User)
		other.inside(other.pull("--platform", "linux/arm/v6", host+name).ID, "cat id").Prints("arm/v6")
	}

	elsewhere, own := kt.StartRegistry(t).Host+"/multi", u.image(pulled.ID).Manifest
	u.do("tag", pulled.Image, elsewhere).Exits(0)
	u.do("push", elsewhere).Exits(0).Says("has the digest "+own+", not "+pulled.Digest, "only the stored image for linux/")
	kt.Equal(t, "in another registry", digestIn(t, elsewhere), own)
	u.do("push", "-q", elsewhere).Exits(0).Quietly()
}
