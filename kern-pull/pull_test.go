package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/lib/imagestore"
	kt "kern/lib/kerntest"
)

func rawManifest(t *testing.T, name string) string {
	return kt.Skopeo(t, "inspect", "--raw", "--tls-verify=false", "docker://"+name)
}

func TestPull(t *testing.T) {
	t.Parallel()
	registry, u := kt.StartRegistry(t), as(t, kt.User)
	layers := []kt.Layer{kt.Busybox(t), {file("etc/motd").Owned(7, 8), whiteout("root")}}
	for tag, flags := range map[string][]string{
		"docker": {"--format=v2s2"},
		"oci":    {"--format=oci"},
	} {
		name := registry.Push(kt.Image{Name: "team/app:" + tag, Layers: layers}, flags...)
		raw := rawManifest(t, name)
		manifest := kt.Decode[v1.Manifest](t, raw)
		line := kt.Decode[imagestore.Line](t, u.do("pull", name).Exits(0).Quietly().Stdout)
		kt.Equal(t, "line", line, imagestore.Line{Image: name, ID: string(manifest.Config.Digest), Digest: digestOf([]byte(raw))})
		u.inside(name, "test ! -e root; /usr/sbin/chroot . /bin/stat -c %u:%g /etc/motd").Prints("7:8")
		for _, blob := range []string{line.ID, line.Digest, string(manifest.Layers[0].Digest), string(manifest.Layers[1].Digest)} {
			kt.Equal(t, "stored blob", digestOf(readFile(t, u.store().BlobPath(blob))), blob)
		}
		u.do("rmi", name).Exits(0)
		u.hasNothingStored()
	}
	u.do("pull", registry.Host+"/team/app").Refuses("team/app:latest", "no such image")
	u.do("pull", registry.Host+"/absent:1").Refuses("no such image")
	u.pull(strings.Replace(registry.Host, "127.0.0.1", "localhost", 1) + "/team/app:oci")
}

func TestOneLayerInTwoCompressions(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	image := small("app")
	gzipped := kt.StartRegistry(t).Push(image)
	image.Config = object{"User": "other"}
	zstd := kt.StartRegistry(t).Push(image, "--format=oci", "--dest-compress-format=zstd")
	u.pull(gzipped)
	u.pull(zstd)
	kt.Equal(t, "magic number", string(readFile(t, u.store().BlobPath(u.image(zstd).Layers[0].Blob))[:4]), "\x28\xb5\x2f\xfd")
	kt.Equal(t, "folder", u.image(zstd).Layers[0].Folder, u.image(gzipped).Layers[0].Folder)
	u.do("rmi", gzipped).Exits(0)
	u.inside(zstd, "cat id").Prints("app")
	u.do("pull", "--unpack-as", "1:1", zstd).Exits(0)
}

func TestPlatformsAndPins(t *testing.T) {
	t.Parallel()
	registry, u := kt.StartRegistry(t), as(t, kt.User)
	layout := newLayout(t)
	layout.list(layout.multiArch(), "multi")
	name := registry.Host + "/multi"
	kt.Skopeo(t, "copy", "--all", "--dest-tls-verify=false", "oci-archive:"+u.WriteFile("multi.tar", string(layout.files().Tar(t)), 0o644), "docker://"+name)
	index := digestOf([]byte(rawManifest(t, name)))

	line := u.pull(name)
	kt.Equal(t, "digest", line.Digest, index)
	u.inside(name+"@"+index, "cat id").Prints(runtime.GOARCH)
	for platform, want := range map[string]string{"linux/arm/v6": "arm/v6", "linux/arm": "arm/v7", "aarch64": "arm64", "linux/arm64/v8": "arm64"} {
		u.inside(u.pull("--platform", platform, name).ID, "cat id").Prints(want)
	}
	u.do("pull", "--platform", "linux/s390x", name).Refuses("no image for linux/s390x", "linux/arm/v7")

	pin := name + "@" + u.image(line.ID).Manifest
	kt.Equal(t, "pinned", u.pull(pin), imagestore.Line{Image: pin, ID: line.ID, Digest: u.image(line.ID).Manifest})
	kt.Equal(t, "a pin overrules a tag", u.pull(name+":absent@"+index).Image, name+"@"+index)
	u.do("pull", "--platform", "linux/s390x", pin).Refuses("not linux/s390x")
	u.do("pull", name+"@"+digestOf(nil)).Refuses("no such image")
}

func TestCorruptRegistryStorage(t *testing.T) {
	t.Parallel()
	registry, u := kt.StartRegistry(t), as(t, kt.User)
	name := registry.Push(kt.Image{Name: "app", Layers: []kt.Layer{{kt.Regular("f", noise(1, 1<<20), 0o644)}, {file("above/f")}}})
	raw := rawManifest(t, name)
	manifest, pin := kt.Decode[v1.Manifest](t, raw), digestOf([]byte(raw))
	for blob, offset := range map[string]int{
		string(manifest.Layers[0].Digest): 500_000,
		string(manifest.Layers[1].Digest): 4, // gzip's time stamp, which changes no content
		string(manifest.Config.Digest):    3,
		pin:                               strings.Index(raw, "size"),
	} {
		original := readFile(t, registry.BlobPath(blob))
		corrupt := []byte(string(original))
		corrupt[offset] ^= ' '
		kt.Must(t, os.WriteFile(registry.BlobPath(blob), corrupt, 0o644))
		u.do("pull", name+"@"+pin).Refuses(blob + " is corrupt")
		u.hasNothingStored()
		kt.Must(t, os.WriteFile(registry.BlobPath(blob), original, 0o644))
	}
	u.pull(name + "@" + pin)
}

func TestLayerLimit(t *testing.T) {
	t.Parallel()
	registry, u := kt.StartRegistry(t), as(t, kt.User)
	var layers []kt.Layer
	for i := range imagestore.MaxLayers + 1 {
		layers = append(layers, kt.Layer{file(fmt.Sprint("d/", i)), kt.Regular("top", fmt.Sprint(i+1), 0o644)})
	}
	u.do("pull", registry.Push(kt.Image{Name: "tall:128", Layers: layers})).Refuses("128 layers", "limit is 127")
	u.hasNothingStored()
	name := registry.Push(kt.Image{Name: "tall:127", Layers: layers[:imagestore.MaxLayers]})
	screen := u.onTerminal("pull", name)
	if !strings.Contains(screen, "127 of 127 layers done") || strings.Contains(screen, "\x1b[127A") {
		t.Errorf("the bars do not fit the screen: %q", screen)
	}
	u.inside(name, "ls d | wc -l; cat top").Prints("127", "127")
}

// onTerminal runs a verb on a terminal of 80 by 24, and returns what it wrote.
func (u user) onTerminal(verb string, args ...string) string {
	u.t.Helper()
	return u.StartOnTerminal(u.Command("kern-"+verb, args...), 24, 80).Finish().Stdout
}

func TestOnATerminal(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	name := kt.StartRegistry(t).Push(small("app:1"))
	screen := u.onTerminal("pull", name)
	bar := imagestore.ShortID(u.image(name).Layers[0].Blob) + " [########################] done"
	if !strings.Contains(screen, bar) || !strings.Contains(screen, "Pulled "+name) || strings.Contains(screen, "{") {
		t.Errorf("want a full bar and no JSON: %q", screen)
	}
	if screen := as(t, kt.User).onTerminal("pull", "-q", name); !strings.HasPrefix(screen, "Pulled "+name) {
		t.Errorf("want no bar: %q", screen)
	}
	if screen := u.onTerminal("load"); !strings.Contains(screen, "no archive") {
		t.Errorf("load read from the terminal: %q", screen)
	}
}
