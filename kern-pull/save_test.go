package main

import (
	"bytes"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/lib/decompress"
	kt "kern/lib/kerntest"
)

// checkArchive reads an archive as each of Docker's two stores does, and returns the names in it.
func checkArchive(t *testing.T, archive string) (names []string) {
	t.Helper()
	files := kt.ReadTree(t, archive)
	for name, file := range files {
		if path.Dir(name) == "/blobs/sha256" {
			kt.Equal(t, name, digestOf([]byte(file.Content)), "sha256:"+path.Base(name))
		}
	}
	// The classic store decompresses each layer, and wants the diff id of the configuration.
	for _, image := range kt.Decode[[]struct {
		Config           string
		RepoTags, Layers []string
	}](t, files["/manifest.json"].Content) {
		diffIDs := kt.Decode[v1.Image](t, files["/"+image.Config].Content).RootFS.DiffIDs
		kt.Equal(t, "layers", len(image.Layers), len(diffIDs))
		for i, layer := range image.Layers {
			reader, _, err := decompress.NewReader(strings.NewReader(files["/"+layer].Content))
			kt.Must(t, err)
			content, err := io.ReadAll(reader)
			kt.Must(t, err)
			kt.Equal(t, layer, digestOf(content), string(diffIDs[i]))
		}
		names = append(names, image.RepoTags...)
	}
	// containerd follows the descriptors.
	kt.Equal(t, "oci-layout", files["/oci-layout"].Content, `{"imageLayoutVersion":"1.0.0"}`)
	follow := func(descriptor v1.Descriptor) string {
		content := files["/blobs/sha256/"+descriptor.Digest.Encoded()].Content
		kt.Equal(t, "size of "+descriptor.MediaType, int64(len(content)), descriptor.Size)
		return content
	}
	var annotated []string
	for _, descriptor := range kt.Decode[v1.Index](t, files["/index.json"].Content).Manifests {
		manifest := kt.Decode[v1.Manifest](t, follow(descriptor))
		kt.Equal(t, "media type", descriptor.MediaType == manifest.MediaType || manifest.MediaType == "", true)
		for _, blob := range append(manifest.Layers, manifest.Config) {
			follow(blob)
		}
		annotated = append(annotated, strings.Fields(descriptor.Annotations["io.containerd.image.name"])...)
	}
	slices.Sort(names)
	slices.Sort(annotated)
	kt.Equal(t, "names in the index", strings.Join(annotated, " "), strings.Join(names, " "))
	return names
}

func TestSaveNames(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	child := kt.Image{Name: "localhost/child:1", Layers: append(small("base:1 base:2").Layers, noisyLayer(1))}
	u.load(kt.Archive(t, small("base:1 base:2"), small("base:old"), child, kt.Image{Name: "empty"})).Exits(0)
	pulled := u.pull(kt.StartRegistry(t).Push(small("pulled:1")))
	for refs, want := range map[string]string{
		"base:1":                            "base:1",
		"base":                              "base:1 base:2 base:old",
		"base:2 localhost/child:1 base:2":   "base:2 localhost/child:1",
		"empty":                             "empty:latest",
		u.image("base:1").ID:                "",
		pulled.Image + "@" + pulled.Digest:  "",
		pulled.Image + " localhost/child:1": pulled.Image + " localhost/child:1",
	} {
		archive := u.do("save", strings.Fields(refs)...).Exits(0).Quietly().Stdout
		names := checkArchive(t, archive)
		kt.Equal(t, refs, strings.ReplaceAll(strings.Join(names, " "), "docker.io/library/", ""), want)
		kt.Equal(t, "the same archive again", u.do("save", strings.Fields(refs)...).Stdout, archive)

		other := as(t, kt.User)
		other.WriteFile("saved.tar", archive, 0o644)
		other.do("load", "-i", "saved.tar").Exits(0)
		for _, name := range names {
			kt.Equal(t, name, other.image(name).Manifest, u.image(name).Manifest)
		}
	}
	if size := len(u.do("save", "localhost/child:1", "base", u.image("localhost/child:1").ID).Stdout); size > 4*largerThanAConfig {
		t.Errorf("the archive has %d bytes, so a layer is in it twice", size)
	}
}

func TestPodmanLoadsWhatIsSaved(t *testing.T) {
	t.Parallel()
	u := user{kt.As(t, kt.User).WithPodman(), t}
	image := func(name string) kt.Image {
		return kt.Image{Name: name, Layers: []kt.Layer{kt.Busybox(t), {kt.Regular("id", name+"\n", 0o644).Owned(7, 8)}}}
	}
	u.load(kt.Archive(t, image("plain:1"))).Exits(0)
	names := []string{
		"docker.io/library/plain:1",
		u.pull(kt.StartRegistry(t).Push(image("docker:1"), "--format=v2s2")).Image,
		u.pull(kt.StartRegistry(t).Push(image("zstd:1"), "--format=oci", "--dest-compress-format=zstd")).Image,
	}
	// Podman reads an archive of one image as an OCI layout, and one of several as Docker's.
	for _, saved := range [][]string{names[:1], names[1:2], names[2:], names} {
		u.do("save", append([]string{"-o", "saved.tar"}, saved...)...).Prints()
		u.Podman("load", "-q", "-i", "saved.tar").Exits(0)
		for _, name := range saved {
			u.Podman("image", "inspect", "--format", "sha256:{{.Id}}", name).Prints(u.image(name).ID)
			u.Podman("run", "--rm", "--pull=never", "--network=none", name, "sh", "-c", "cat id; stat -c %u:%g id").Prints(path.Base(name), "7:8")
		}
		u.Podman("rmi", "--all").Exits(0)
	}
}

func TestSaveOutputs(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.Load("app", nil, noisyLayer(1))
	u.Shell(`kern-save app >want; kern-save -o new app; cmp want new; stat -c %a new
		echo old >target; chmod 644 target; ln -s target link; kern-save -o link app; cmp want target; stat -c %a:%F target link
		mkfifo fifo; kern-save -o fifo app & cmp want fifo; wait $!; stat -c %F fifo
		kern-save -o /dev/stdout app | cmp want; kern-save -o - app | cmp want; kern-save -o /dev/null app`).
		Prints("600", "644:regular file", "777:symbolic link", "fifo")
	u.do("save", "-o", "absent/file", "app").Refuses("absent/file: no such file")
	u.do("save", "-o", ".", "app").Refuses("is a directory")
	u.do("save", "-o", "/dev/full", "app").Refuses("no space")
	for _, args := range [][]string{{"app"}, {"-o", "/dev/stdout", "app"}, {"-o", "/dev/tty", "app"}} {
		if screen := u.onTerminal("save", args...); !strings.Contains(screen, "not for a terminal") || strings.Contains(screen, "blobs") {
			t.Errorf("save %q wrote to the terminal: %.200q", args, screen)
		}
	}
}

func TestFailedSaveChangesNothing(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.Load("app", nil, noisyLayer(1), noisyLayer(2))
	u.WriteFile("out/good.tar", "good", 0o644)
	fails := func(script, says string) {
		t.Helper()
		for _, file := range []string{"out/good.tar", "out/new.tar"} {
			u.Shell(script, file).Refuses(says)
			u.Shell("ls -A out; cat out/good.tar").Prints("good.tar", "good")
		}
	}
	fails(`kern-save -o "$1" app absent`, "no such image: absent")
	fails(`ulimit -f 50; kern-save -o "$1" app`, "file too large")

	blob := u.store().BlobPath(u.image("app").Layers[1].Blob)
	content := readFile(t, blob)
	for _, damaged := range [][]byte{content[:1000], bytes.Replace(content, []byte("noise"), []byte("NOISE"), 1)} {
		kt.Must(t, os.WriteFile(blob, damaged, 0o600))
		fails(`kern-save -o "$1" app`, "is damaged")
	}
	// What was written before the failure does not pass for an archive.
	u.Shell(`{ kern-save app || true; } | KERN_STATE_DIR=~/other kern-load`).Refuses("loading stdin")
	kt.Must(t, os.Remove(blob))
	fails(`kern-save -o "$1" app`, "missing")
}
