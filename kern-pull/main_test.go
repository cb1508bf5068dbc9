package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kern/lib/imagestore"
	kt "kern/lib/kerntest"
	"kern/lib/state"
)

func TestMain(m *testing.M) { kt.Main(m) }

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// A user is a login with the image verbs at hand.
type user struct {
	*kt.Login
	t *testing.T
}

func as(t *testing.T, account kt.Account) user { return user{kt.As(t, account), t} }

func (u user) do(verb string, args ...string) kt.Result {
	u.t.Helper()
	return u.Run(u.Command("kern-"+verb, args...))
}

func (u user) pull(args ...string) imagestore.Line {
	u.t.Helper()
	return kt.Decode[imagestore.Line](u.t, u.do("pull", args...).Exits(0).Stdout)
}

func (u user) push(args ...string) imagestore.Line {
	u.t.Helper()
	return kt.Decode[imagestore.Line](u.t, u.do("push", args...).Exits(0).Stdout)
}

func (u user) load(archive kt.Layer, args ...string) kt.Result {
	u.t.Helper()
	cmd := u.Command("kern-load", args...)
	cmd.Stdin = bytes.NewReader(archive.Tar(u.t))
	return u.Run(cmd)
}

func (u user) store() imagestore.Store { return imagestore.Open(state.Dir(u.State(""))) }

// release unlocks first, since a child that another test is starting may share the file.
func release(held *imagestore.Held) {
	unix.FcntlFlock(held.File.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
	held.File.Close()
}

func (u user) image(ref string) imagestore.Image {
	u.t.Helper()
	held, err := u.store().Use(ref)
	kt.Must(u.t, err)
	release(held)
	return held.Image
}

func (u user) glob(pattern string) []string {
	found, _ := filepath.Glob(u.State(pattern))
	return found
}

// hasNothingStored checks that no image, and no remnant of one, is in the store.
func (u user) hasNothingStored() {
	u.t.Helper()
	if left := slices.Concat(u.glob("layers/*/*"), u.glob("images/blobs/*/*"), u.glob("images/records/*"), u.glob("images/compressed/*"), u.glob("images/tmp/*")); len(left) > 0 {
		u.t.Fatalf("left in the store: %q", left)
	}
	u.do("images", "--json").Prints("[]")
}

// inside runs a script in a real overlay mount of an image.
func (u user) inside(ref, script string) kt.Result {
	u.t.Helper()
	var folders []string
	for _, layer := range u.image(ref).Layers {
		folders = append(folders, layer.Folder)
	}
	return u.InLayers(folders, script)
}

func (u user) tree(ref string) kt.Tree {
	u.t.Helper()
	return kt.ReadTree(u.t, u.inside(ref, kt.PackTree).Exits(0).Quietly().Stdout)
}

func treeAt(t *testing.T, dir string) kt.Tree {
	t.Helper()
	cmd := exec.Command("sh", "-c", kt.PackTree)
	cmd.Dir = dir
	stream, err := cmd.Output()
	kt.Must(t, err)
	return kt.ReadTree(t, string(stream))
}

// small is an image whose one file, /id, holds its name.
func small(name string) kt.Image {
	return kt.Image{Name: name, Layers: []kt.Layer{{kt.Regular("id", name, 0o644)}}}
}

// noise does not compress.
func noise(seed byte, size int) string {
	content := make([]byte, size)
	rand.NewChaCha8([32]byte{seed}).Read(content)
	return string(content)
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	kt.Must(t, err)
	return content
}

func TestHelpAndUsage(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	for _, verb := range []string{"pull", "load", "images", "rmi", "tag", "save", "push", "login", "logout", "search"} {
		if help := u.do(verb, "--help").Exits(0).Quietly().Stdout; !strings.Contains(help, "Examples:\n  kern "+verb) {
			t.Errorf("kern %s --help has no example:\n%s", verb, help)
		}
		u.do(verb, "--bogus").Refuses("--bogus", "kern "+verb+" --help")
	}
	const name = "127.0.0.1:1/app"
	u.do("pull").Refuses("name one image")
	u.do("pull", "127.0.0.1:1/App").Refuses("lower case")
	u.do("pull", "http://"+name).Refuses("URL")
	u.do("pull", "--platform", "windows/amd64", name).Refuses("Linux platform")
	u.do("pull", "--dest", "", name).Refuses("needs a folder")
	u.do("pull", "--unpack-as", "me", name).Refuses("two numbers")
	u.do("pull", "--unpack-as", "1:1", "--dest", "d", name).Refuses("no other flag")
	u.do("load", "app.tar").Refuses("with -i")
	u.do("images", "-q", "--json").Refuses("either")
	u.do("images", "-f", "dangling=maybe").Refuses("dangling=true")
	u.do("rmi").Refuses("at least one")
	u.do("tag", "app").Refuses("its new name")
	u.do("save").Refuses("at least one")
	u.do("save", "-o", "", "app").Refuses("needs a file")
	u.do("push").Refuses("name one image")
	u.do("push", name).Refuses("no such image", "kern push IMAGE "+name)
	u.do("push", name+"@"+digestOf(nil)).Refuses("not to a digest")
	u.do("push", "-a", name+":latest").Refuses("without a tag")
	u.do("push", "-a", name).Refuses("no image has a tag")
	u.do("search", "--limit", "0", name).Refuses("at least 1")
	u.do("search", "-f", "stars=many", name).Refuses("stars=N")
	u.do("search", "http://"+name).Refuses("not a URL")
}
