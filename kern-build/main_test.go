package main

import (
	"os"
	"strings"
	"testing"

	"kern/lib/imagestore"
	kt "kern/lib/kerntest"
	"kern/lib/state"
)

func TestMain(m *testing.M) { kt.Main(m) }

func baseImage(t *testing.T) kt.Image {
	return kt.Image{
		Name:   "base:latest",
		Config: map[string]any{"Env": []string{"PATH=/bin"}, "Cmd": []string{"sh"}, "Labels": map[string]string{"inherited": "yes"}},
		Layers: []kt.Layer{kt.Busybox(t), {
			kt.Dir("etc", 0o755), kt.Regular("etc/old", "old\n", 0o644),
			kt.Regular("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n", 0o644),
			kt.Regular("etc/group", "root:x:0:\napp:x:1000:\nstaff:x:50:app\n", 0o644),
			kt.Dir("srv", 0o755), kt.Dir("srv/tree", 0o755), kt.Regular("srv/tree/leaf", "leaf\n", 0o644),
		}},
	}
}

// A user is a login that has the image "base", and the folder "context".
type user struct {
	*kt.Login
	t *testing.T
}

func as(t *testing.T, account kt.Account) user {
	u := user{kt.As(t, account), t}
	u.WriteFile("base.tar", string(kt.Archive(t, baseImage(t)).Tar(t)), 0o644)
	u.Shell("kern load -i base.tar; mkdir context").Exits(0)
	return u
}

// build makes the image "app" from a Dockerfile with these lines after FROM base, unless it has a FROM of its own.
func (u user) build(dockerfile string, flags ...string) kt.Result {
	u.t.Helper()
	return u.Kern(u.buildArgs(dockerfile, flags...)...)
}

func (u user) buildArgs(dockerfile string, flags ...string) []string {
	if !strings.Contains(dockerfile, "FROM ") {
		dockerfile = "FROM base\n" + dockerfile
	}
	return append([]string{"build", "-t", "app", "-f", u.WriteFile("Dockerfile", dockerfile, 0o644), "context"}, flags...)
}

// id builds an image, and returns its id.
func (u user) id(dockerfile string, flags ...string) string {
	u.t.Helper()
	return kt.Decode[imagestore.Line](u.t, u.build(dockerfile, flags...).Exits(0).Stdout).ID
}

// run runs a script in a box of the image "app".
func (u user) run(script string) kt.Result {
	u.t.Helper()
	return u.Kern("box", "--image", "app", "--", "/bin/sh", "-ec", script)
}

func (u user) store() imagestore.Store { return imagestore.Open(state.Dir(u.State(""))) }

func (u user) image(ref string) imagestore.Image {
	u.t.Helper()
	held, err := u.store().Use(ref)
	kt.Must(u.t, err)
	held.File.Close()
	return held.Image
}

func (u user) config(ref string) string {
	u.t.Helper()
	document, err := os.ReadFile(u.store().BlobPath(u.image(ref).ID))
	kt.Must(u.t, err)
	return string(document)
}

// tree is an image as a box would see it.
func (u user) tree(ref string) kt.Tree {
	u.t.Helper()
	var folders []string
	for _, layer := range u.image(ref).Layers {
		folders = append(folders, layer.Folder)
	}
	return kt.ReadTree(u.t, u.InLayers(folders, kt.PackTree).Exits(0).Quietly().Stdout)
}

func TestHelpAndUsage(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	for _, verb := range []string{"build", "builds", "commit"} {
		if help := u.Kern(verb, "--help").Exits(0).Quietly().Stdout; !strings.Contains(help, "Examples:\n  kern "+verb) {
			t.Errorf("kern %s --help has no example:\n%s", verb, help)
		}
		u.Kern(verb, "--bogus").Refuses("--bogus", "kern "+verb+" --help")
	}
	u.Kern("build", "app", "context").Refuses("after -t")
	u.Kern("build", "context").Refuses("no Dockerfile", "-f")
	u.Kern("build", "nowhere").Refuses("nowhere", "no such file")
	u.Kern("build", "base.tar").Refuses("not a directory")
	u.Kern("build", "https://127.0.0.1:1/app.git").Refuses("clone or download")
	for flag, phrase := range map[string]string{
		"--tag=App": "lower case", "--network=bridge": "default, none or host", "--platform=windows/amd64": "linux/arm64",
		"--progress=json": "plain", "--build-arg==1": "NAME=VALUE", "--label==1": "KEY=VALUE", "--target=none": "has no stage none",
		"--secret=id=a\nsrc=f": "KEY=VALUE",
		"--secret=src=f":       "needs an id", "--secret=id=a,src=nowhere": "nowhere", "--secret=id=a,env=UNSET": "UNSET is not set",
		"--build-context=name": "NAME=FOLDER", "--build-arg=SOURCE_DATE_EPOCH=today": "seconds since 1970",
	} {
		u.build("", flag).Refuses(phrase)
	}
	u.Kern("builds", "clean").Refuses("prune")
	u.Kern("commit").Refuses("name a box")
}
