package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	umoci "github.com/opencontainers/umoci/oci/layer"

	kt "kern/lib/kerntest"
)

func file(name string) kt.File { return kt.Regular(name, "content of "+name, 0o644) }
func dir(name string) kt.File  { return kt.Dir(name, 0o755) }

func whiteout(name string) kt.File {
	return kt.Regular(path.Join(path.Dir(name), ".wh."+path.Base(name)), "", 0)
}

func opaque(name string) kt.File { return kt.Regular(name+"/.wh..wh..opq", "", 0) }

func special(kind byte, name string, major, minor int64) kt.File {
	return kt.File{Header: tar.Header{Typeflag: kind, Name: name, Mode: 0o640, Devmajor: major, Devminor: minor, ModTime: kt.FileTime}}
}

// A reference is layers extracted in order into one folder, by umoci alone and as root.
type reference struct {
	root  string
	layer *umoci.TarExtractor
}

func newReference(t *testing.T) *reference {
	root := t.TempDir()
	kt.Must(t, os.Chmod(root, 0o755))
	return &reference{root: root}
}

func (r *reference) startLayer() { r.layer = umoci.NewTarExtractor(nil) }

func (r *reference) add(t *testing.T, entry kt.File) {
	t.Helper()
	entries := tar.NewReader(bytes.NewReader(kt.Layer{entry}.Tar(t)))
	header, err := entries.Next()
	kt.Must(t, err)
	kt.Must(t, r.layer.UnpackEntry(r.root, header, entries))
}

func TestLayersStackAsIfExtractedInOrder(t *testing.T) {
	t.Parallel()
	base := kt.Layer{
		kt.Dir("q", 0o750).Owned(5, 6).Xattr("user.k", "v"), kt.Dir("q/sub", 0o1777), file("q/sub/stale"), file("q/old"),
		dir("usr"), kt.Dir("usr/lib", 0o711).Owned(7, 7), kt.Symlink("lib", "usr/lib"), kt.Symlink("abs", "/usr/lib"),
		kt.Regular("plain", "below", 0o4755).Owned(9, 9).Xattr("user.k", "v"),
	}
	cases := map[string][]kt.Layer{
		"whiteouts":                {{whiteout("plain"), whiteout("q/sub")}},
		"whiteout-then-folder":     {{whiteout("q"), dir("q"), dir("q/sub")}},
		"whiteout-then-implied":    {{whiteout("q"), file("q/sub/new")}},
		"folder-then-whiteout":     {{dir("q"), file("q/new"), whiteout("q")}},
		"file-then-whiteout":       {{file("plain"), whiteout("plain")}},
		"recreated-later":          {{whiteout("q")}, {dir("q"), dir("q/sub")}},
		"opaque-first":             {{dir("q"), opaque("q"), dir("q/sub"), file("q/sub/new")}},
		"opaque-last":              {{dir("q"), dir("q/sub"), file("q/sub/new"), whiteout("q/old"), opaque("q")}},
		"opaque-alone":             {{opaque("q")}},
		"opaque-root":              {{dir("q"), file("new"), opaque(".")}},
		"whiteouts-of-nothing":     {{dir("fresh"), whiteout("fresh/ghost"), whiteout("nowhere/ghost"), opaque("absent")}},
		"folder-over-file":         {{dir("plain"), file("plain/in")}},
		"file-over-folder":         {{file("q")}, {dir("q")}},
		"folder-file-folder":       {{dir("q"), file("q/\xff/a"), file("q"), dir("q"), file("q/b")}},
		"duplicates":               {{kt.Regular("d", "1", 0o600), kt.Hardlink("kept", "d"), kt.Regular("d", "2", 0o644), kt.Dir("e", 0o700), dir("e")}},
		"implied-parents":          {{file("q/sub/new"), file("brand/new/file")}},
		"entry-after-its-children": {{file("q/new"), kt.Dir("q", 0o700).Owned(1, 1)}},
		"parent-is-a-link-below":   {{file("lib/a"), file("abs/b")}, {whiteout("lib/a")}},
		"folder-over-link":         {{dir("lib"), file("lib/a")}},
		"link-to-lower-file":       {{kt.Hardlink("again", "plain"), kt.Hardlink("q/symlink", "lib")}},
		"link-then-whiteout":       {{kt.Hardlink("moved", "q/sub/stale"), whiteout("q")}},
		"root-attributes":          {{kt.Dir("./", 0o750).Owned(3, 4)}, {file("later")}},
		"mode-000":                 {{kt.Dir("d", 0o555), kt.Regular("d/s", "1", 0)}, {kt.Regular("d/s", "2", 0)}},
		"fifo":                     {{special(tar.TypeFifo, "q/pipe", 0, 0).Owned(2, 2)}},
		"unclean-names":            {{file("/absolute"), file("../../above"), file("./q//x/../y")}},
		"empty-layers":             {{}, {file("between")}, {}},
	}
	u := as(t, kt.User)
	var images []kt.Image
	for name, layers := range cases {
		images = append(images, kt.Image{Name: name, Layers: append([]kt.Layer{base}, layers...)})
	}
	images = append(images, kt.Image{Name: "lowest", Layers: []kt.Layer{{dir("d"), whiteout("d/ghost"), opaque("d"), whiteout("ghost")}}})
	u.load(kt.Archive(t, images...)).Exits(0).Quietly()
	for _, image := range images {
		want := newReference(t)
		for _, layer := range image.Layers {
			want.startLayer()
			for _, entry := range layer {
				want.add(t, entry)
			}
		}
		if report := u.tree(image.Name).Differences(treeAt(t, want.root)); report != "" {
			t.Errorf("%s:\n%s", image.Name, report)
		}
	}
	u.inside("link-to-lower-file", "test again -ef plain; stat -c %h plain").Prints("2")
	u.inside("fifo", "stat -c %h plain").Prints("1")
	u.Shell("kern-rmi $(kern-images -q)").Exits(0)
	u.hasNothingStored()
}

// randomEntry draws from so few names that entries collide all the time. It
// returns false for one that tar implementations refuse, or disagree about.
func (r *reference) randomEntry(random *rand.Rand) (kt.File, bool) {
	randomPath := func(parts ...string) (name string) {
		for range 1 + random.IntN(3) {
			name += "/" + parts[random.IntN(len(parts))]
		}
		return name[1:]
	}
	// onDisk fails if a folder of the path is a file or a loop of links.
	onDisk := func(name string) (string, bool) {
		parent, err := securejoin.SecureJoin(r.root, path.Dir(name))
		if err == nil {
			_, err = os.Lstat(parent + "/.")
		}
		return filepath.Join(parent, path.Base(name)), err == nil || os.IsNotExist(err)
	}
	name := randomPath("a", "b", "c")
	place, ok := onDisk(name)
	var entry kt.File
	switch kind := random.IntN(16); {
	case kind < 4:
		entry = kt.Regular(name, fmt.Sprint(random.Int()), random.Int64N(0o10000))
	case kind < 8:
		entry = kt.Dir(name, random.Int64N(0o2000))
	case kind < 10:
		return kt.Symlink(name, []string{"", "/"}[random.IntN(2)]+randomPath("a", "b", "c", "..")), ok
	case kind < 13:
		target := randomPath("a", "b", "c")
		source, found := onDisk(target)
		info, err := os.Lstat(source)
		// The entry must not replace its own target, or the way there.
		old, _ := os.Lstat(place)
		ok = ok && source != place && (old == nil || old.Mode().IsRegular())
		return kt.Hardlink(name, target), ok && found && err == nil && !info.IsDir()
	case kind < 15:
		return whiteout(name), ok
	default:
		return opaque(path.Dir(name)), ok
	}
	entry.ModTime = kt.FileTime.Add(time.Duration(random.IntN(1e6)) * time.Second)
	if random.IntN(3) == 0 {
		entry = entry.Xattr(fmt.Sprint("user.", random.IntN(2)), fmt.Sprint(random.Int()))
	}
	return entry.Owned(random.IntN(3), random.IntN(3)), ok
}

func TestRandomStacks(t *testing.T) {
	t.Parallel()
	const stacks = 150
	var images []kt.Image
	var references []*reference
	for seed := range uint64(stacks) {
		random, want := rand.New(rand.NewPCG(seed, 0)), newReference(t)
		layers := make([]kt.Layer, 2+random.IntN(4))
		for i := range layers {
			want.startLayer()
			for range 1 + random.IntN(16) {
				if entry, ok := want.randomEntry(random); ok {
					want.add(t, entry)
					layers[i] = append(layers[i], entry)
				}
			}
		}
		images, references = append(images, kt.Image{Name: fmt.Sprint("seed:", seed), Layers: layers}), append(references, want)
	}
	u := as(t, kt.User)
	u.load(kt.Archive(t, images...)).Exits(0).Quietly()
	for i, image := range images {
		if report := u.tree(image.Name).Differences(treeAt(t, references[i].root)); report != "" {
			for n, layer := range image.Layers {
				for _, entry := range layer {
					report += fmt.Sprintf("layer %d: %c %s %s\n", n, entry.Typeflag, entry.Name, entry.Linkname)
				}
			}
			t.Fatalf("%s:\n%s", image.Name, report)
		}
	}
}

func TestLayersStayInTheirFolder(t *testing.T) {
	t.Parallel()
	for _, account := range []kt.Account{kt.User, kt.Root} {
		u := as(t, account)
		outside := path.Dir(u.WriteFile("outside/victim", "untouched", 0o644))
		before := treeAt(t, outside)
		climb := strings.Repeat("../", 20)
		links := kt.Layer{kt.Symlink("abs", outside), kt.Symlink("rel", climb+outside), kt.Symlink("last", outside+"/victim")}
		through := kt.Layer{
			whiteout("abs/victim"), opaque("rel"), file("abs/a"), kt.Dir("rel/b", 0o700), file("last"),
			file(climb + outside + "/c"), file(outside + "/d"),
		}
		u.Load("one", nil, append(links, through...))
		u.Load("two", nil, links, through)
		for _, name := range []string{"one", "two"} {
			u.inside(name, "ls ."+outside).Prints("a", "b", "c", "d")
		}
		for _, target := range []string{"abs/victim", "rel/victim", outside + "/victim", climb + outside + "/victim"} {
			u.load(kt.Archive(t, kt.Image{Layers: []kt.Layer{links, {kt.Hardlink("stolen", target)}}})).Refuses("not a file of the image")
		}
		kt.Equal(t, "changes outside", treeAt(t, outside).Differences(before), "")
	}
}

func TestMalformedLayersAreRefused(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	for message, layer := range map[string]kt.Layer{
		"must name a file":          {dir("d"), kt.Regular("d/.wh...", "", 0)},
		"root must be a folder":     {kt.Symlink(".", "/")},
		"too many levels":           {kt.Symlink("loop", "loop"), file("loop/x")},
		"hard link to the folder":   {dir("d"), kt.Hardlink("x", "d")},
		"the name of a whiteout":    {kt.Symlink("l", ".wh.x"), file("l/y")},
		"255 folders deep":          {file(strings.Repeat("a/", 256) + "x")},
		"file name too long":        {file(strings.Repeat("a", 256))},
		"is not allowed in a layer": {special('V', "label", 0, 0)},
	} {
		u.load(kt.Archive(t, kt.Image{Name: "bad", Layers: []kt.Layer{{file("good")}, layer}})).Refuses(message)
		u.hasNothingStored()
	}
}

func TestImagesCannotSteerOverlayfs(t *testing.T) {
	t.Parallel()
	for _, account := range []kt.Account{kt.User, kt.Root} {
		u := as(t, account)
		u.Load("img", nil,
			kt.Layer{dir("d"), file("d/kept"), file("zero")},
			kt.Layer{
				dir("d").Xattr("user.overlay.opaque", "y"), file("d/f").Xattr("user.overlay.metacopy", "").Xattr("trusted.overlay.redirect", "/"),
				special(tar.TypeChar, "zero", 0, 0), special(tar.TypeBlock, "dev/sda", 8, 0), kt.Hardlink("disk", "dev/sda"),
			},
			kt.Layer{file("d/implied")},
		).Says(`device nodes became empty files, such as "/zero"`, `"trusted.overlay.redirect" of "/d/f"`)
		u.inside("img", "ls d; cat d/f; echo; stat -c %F zero dev/sda disk").
			Prints("f", "implied", "kept", "content of d/f", "regular empty file", "regular empty file", "regular empty file")
	}
}

func TestSparseFilesKeepTheirHoles(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.Shell(`truncate -s 64M f; echo middle | dd of=f bs=1M seek=20 conv=notrunc status=none`).Exits(0)
	sum := u.Shell("cksum f").Stdout
	for _, format := range []string{"gnu", "posix"} {
		layout := newLayout(t)
		layout.list(layout.image(nil, []byte(u.Shell(`tar --create --sparse --owner=0 --group=0 --format="$1" f`, format).Exits(0).Stdout)), "sparse:"+format)
		u.load(layout.files()).Exits(0)
		u.inside("sparse:"+format, `test "$(stat -c %b f)" -lt 100; cksum f`).Prints(strings.TrimSpace(sum))
	}
}
