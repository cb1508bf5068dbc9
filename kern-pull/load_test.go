package main

import (
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/lib/imagestore"
	kt "kern/lib/kerntest"
)

func TestLoadFormats(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	image := small("example.test/app:1")
	image.Layers = append(image.Layers, kt.Layer{file("twice")}, kt.Layer{file("twice")})
	source := u.WriteFile("plain.tar", string(kt.Archive(t, image).Tar(t)), 0o644)
	kt.Skopeo(t, "copy", "docker-archive:"+source, "docker-archive:"+u.Path("docker.tar")+":"+image.Name)
	kt.Skopeo(t, "copy", "docker-archive:"+source, "oci-archive:"+u.Path("oci.tar")+":"+image.Name)
	for _, script := range []string{
		"kern-load -i plain.tar",
		"kern-load <docker.tar",
		"cat oci.tar | kern-load",
		"kern-load -i /dev/fd/3 3<oci.tar",
		"gzip <plain.tar >a.gz; kern-load --input=a.gz",
		"kern-load -i <(zstd <oci.tar)",
		"xz <docker.tar | kern-load",
		"busybox bzip2 <plain.tar | kern-load",
		`mkdir x; tar -xf plain.tar -C x; for f in x/*.tar; do gzip $f; mv $f.gz $f; done; tar -cC x . | kern-load`,
	} {
		line := kt.Decode[imagestore.Line](t, u.Shell(script).Exits(0).Quietly().Stdout)
		kt.Equal(t, script, line, imagestore.Line{Image: image.Name, ID: u.image(image.Name).ID})
		u.inside(image.Name, "ls; cat id").Prints("id", "twice", image.Name)
		u.do("rmi", image.Name).Exits(0)
		u.hasNothingStored()
	}
}

func TestLoadSeveralImages(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	first, unnamed, foreign := small("a:1 b:2"), small(""), small("foreign")
	first.Config = object{"Entrypoint": []string{"e"}, "Cmd": []string{"c"}, "Env": []string{"K=v"}, "User": "u:g", "WorkingDir": "/w"}
	foreign.Arch = "s390x"
	loaded := u.load(kt.Archive(t, first, unnamed, foreign, kt.Image{Name: "scratch"})).Exits(0).Says("is for linux/s390x")
	lines := strings.Fields(loaded.Stdout)
	kt.Equal(t, "lines", len(lines), 4)
	kt.Equal(t, "first", kt.Decode[imagestore.Line](t, lines[0]), imagestore.Line{Image: "docker.io/library/a:1", ID: u.image("b:2").ID})
	second := kt.Decode[imagestore.Line](t, lines[1])
	kt.Equal(t, "name of the unnamed", second.Image, u.image(second.ID).ID)
	want := imagestore.Config{Entrypoint: []string{"e"}, Cmd: []string{"c"}, Env: []string{"K=v"}, User: "u:g", WorkingDir: "/w"}
	if got := u.image("a:1").Config; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	key := strings.TrimPrefix(u.glob("layers/*")[0], u.State("layers")+"/")
	kt.Equal(t, "an image without layers is unpacked", u.store().Unpacked(u.image("scratch"), key), true)

	layout := newLayout(t)
	layout.list(layout.multiArch(), "multi:1")
	u.load(layout.files()).Exits(0)
	u.inside("multi:1", "cat id").Prints(runtime.GOARCH)
	u.load(layout.files(), "--platform", "linux/arm/v6").Exits(0).Quietly()
	u.inside("multi:1", "cat id").Prints("arm/v6")
}

func TestLoadRefusesBadArchives(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	good := kt.Archive(t, small("app"))
	u.WriteFile("good.tar", string(good.Tar(t)), 0o644)
	u.Shell("kern-load </dev/null").Refuses("lists no image")
	u.Shell("yes | kern-load").Refuses("not a tar archive")
	u.Shell("head -c 1000 good.tar >cut.tar; kern-load -i cut.tar").Refuses("cut.tar", "cut short")
	u.Shell("gzip <good.tar | head -c 200 | kern-load").Refuses("cut short")
	u.do("load", "-i", "absent.tar").Refuses("absent.tar", "no such file")
	u.do("load", "-i", ".").Refuses("it is a folder")
	u.load(kt.Layer{dir("bin")}).Refuses("docker export")
	u.load(good[1:]).Refuses("lacks the file")
	u.load(append(good[1:], kt.Symlink(good[0].Name, u.Path("good.tar")))).Refuses("lacks the file")
	u.load(append(good[1:], kt.Regular(good[0].Name, string(kt.Layer{file("other")}.Tar(t)), 0o644))).Refuses("is corrupt")
	u.load(kt.Layer{kt.Regular("manifest.json", "{", 0o644)}).Refuses("manifest.json", "not valid")
	u.load(kt.Archive(t, small("fine"), small("host"))).Refuses("reserved")
	u.load(kt.Archive(t, small("Upper"))).Refuses("lower case")
	u.hasNothingStored()
}

func TestBadDocumentsAreRefused(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	other := digest.Digest(digestOf(nil))
	for _, bad := range []struct {
		message string
		change  func(*v1.Manifest, *v1.Image)
	}{
		{"not a sha256 digest", func(m *v1.Manifest, _ *v1.Image) { m.Layers[0].Digest = "sha256:../../../../format" }},
		{"not a sha256 digest", func(_ *v1.Manifest, c *v1.Image) { c.RootFS.DiffIDs[0] = "\x1b[2J" }},
		{"is corrupt", func(_ *v1.Manifest, c *v1.Image) { c.RootFS.DiffIDs[0] = other }},
		{"does not have the size", func(m *v1.Manifest, _ *v1.Image) { m.Layers[0].Size-- }},
		{"does not have the size", func(m *v1.Manifest, _ *v1.Image) { m.Layers[0].Size++ }},
		{"does not have the size", func(m *v1.Manifest, _ *v1.Image) { m.Layers[0].Size = -1 }},
		{"and its configuration 0", func(_ *v1.Manifest, c *v1.Image) { c.RootFS.DiffIDs = nil }},
		{"reads only layers", func(_ *v1.Manifest, c *v1.Image) { c.RootFS.Type = "snapshots" }},
		{"runs Linux images", func(_ *v1.Manifest, c *v1.Image) { c.OS = "windows" }},
		{"unencrypted", func(m *v1.Manifest, _ *v1.Image) { m.Layers[0].MediaType += "+encrypted" }},
		{"schema version 1", func(m *v1.Manifest, _ *v1.Image) { m.SchemaVersion = 1 }},
		{"not a container image", func(m *v1.Manifest, _ *v1.Image) { m.Config = v1.Descriptor{MediaType: "chart", Digest: other} }},
		{"limit of 4 MiB", func(_ *v1.Manifest, c *v1.Image) { c.Author = strings.Repeat("x", 4<<20) }},
		{"limit of 4 MiB", func(m *v1.Manifest, _ *v1.Image) { m.ArtifactType = strings.Repeat("x", 4<<20) }},
	} {
		layout := newLayout(t)
		layout.list(layout.image(bad.change, small("").Layers[0].Tar(t)), "bad:1")
		if said := u.load(layout.files()).Refuses(bad.message).Stderr; strings.Count(said, "\n") != 1 || strings.Contains(said, "\x1b") {
			t.Errorf("not one printable line: %q", said)
		}
		u.hasNothingStored()
	}
}

// An image could otherwise claim a stored layer, or plant its own under that layer's name.
func TestStoredLayersDoNotExcuseAFalseDiffID(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.load(kt.Archive(t, small("private"), small("public"))).Exits(0)
	for _, content := range []string{"public", "new"} {
		layout := newLayout(t)
		layout.list(layout.image(func(_ *v1.Manifest, config *v1.Image) {
			config.RootFS.DiffIDs[0] = digest.Digest(u.image("private").Layers[0].DiffID)
		}, small(content).Layers[0].Tar(t)), "false:1")
		u.load(layout.files()).Refuses("diff id", "is corrupt")
	}
	u.inside("private", "cat id").Prints("private")
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	u := as(t, kt.NoRange)
	big := kt.Image{Name: "big", Layers: []kt.Layer{{kt.Regular("f", noise(1, 3<<20), 0o644)}}}
	u.WriteFile("big.tar", string(kt.Archive(t, big).Tar(t)), 0o644)
	u.WriteFile("small.tar", string(kt.Archive(t, small("one"), small("two")).Tar(t)), 0o644)
	const script = `mkdir disk; mount -t tmpfs -o size=4m tmpfs disk; export KERN_STATE_DIR=disk/kern
		kern-load -i big.tar || echo $?
		kern-load -i small.tar >/dev/null
		kern-images -q | wc -l
		cat /dev/zero >disk/filler 2>/dev/null || kern-rmi one >/dev/null
		kern-images -q | wc -l`
	u.Run(u.Command("unshare", "--map-root-user", "--mount", "bash", "-euc", script)).
		Prints("125", "2", "1").Says("no space left on device", "free some space")
}
