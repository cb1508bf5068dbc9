package faults

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"kern/lib/decompress"
	"kern/lib/layerfs"
	"kern/lib/skeleton"
)

// An audit reads a state directory as docs/state.md and docs/image-store.md describe it, and not through the store's own code.
type audit struct {
	dir     string
	faults  []string
	needed  map[string]bool // the names of blobs, layers, marks and records that something refers to
	checked map[string]bool // folders of layers
}

type layer struct {
	Blob, Folder string
	Size         int
	Skeleton     bool
	DiffID       string `json:"diff_id"`
	DiffSize     int    `json:"diff_size"`
}

// faultsOf lists what is wrong. If swept, that includes whatever kern gc should have deleted.
func faultsOf(dir string, swept bool) []string {
	a := &audit{dir: dir, needed: map[string]bool{}, checked: map[string]bool{}}
	if format := a.read("format"); string(format) != "1\n" {
		a.fault("the format is %q", format)
	}
	for _, blob := range a.glob("images/blobs/sha256/*") {
		if hexOf(a.read(blob)) != path.Base(blob) {
			a.fault("%s has another digest", blob)
		}
	}
	for _, record := range a.glob("images/records/*") {
		a.image(record)
	}
	a.names()
	for _, file := range a.glob("images/steps/*") {
		var step struct{ Layer *layer }
		if a.decode(file, &step); step.Layer != nil {
			a.layer(*step.Layer)
		}
	}
	a.boxes()
	a.volumes()
	if swept {
		a.litter()
	}
	return a.faults
}

func (a *audit) fault(format string, args ...any) {
	a.faults = append(a.faults, fmt.Sprintf(format, args...))
}

func (a *audit) glob(pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(a.dir, pattern))
	for i := range found {
		found[i] = found[i][len(a.dir)+1:]
	}
	return found
}

func (a *audit) has(name string) bool { return len(a.glob(name)) > 0 }

func (a *audit) read(name string) []byte {
	content, err := os.ReadFile(filepath.Join(a.dir, name))
	if err != nil {
		a.fault("%v", err)
	}
	return content
}

func (a *audit) decode(name string, into any) {
	if err := json.Unmarshal(a.read(name), into); err != nil {
		a.fault("%s: %v", name, err)
	}
}

func hexOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }
func hex(digest string) string    { return strings.TrimPrefix(digest, "sha256:") }

func (a *audit) blob(digest string) string {
	a.needed[hex(digest)] = true
	return "images/blobs/sha256/" + hex(digest)
}

type manifest struct {
	Config struct{ Digest string }
	Layers []struct{ Digest string }
}

func (a *audit) image(file string) {
	var record struct {
		ID, Manifest string
		Layers       []layer
	}
	var config struct {
		RootFS struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}
	var listed manifest
	a.decode(file, &record)
	a.decode(a.blob(record.ID), &config)
	a.decode(a.blob(record.Manifest), &listed)
	if path.Base(file) != hex(record.ID)+".json" || listed.Config.Digest != record.ID || len(listed.Layers) != len(record.Layers) ||
		!slices.EqualFunc(record.Layers, config.RootFS.DiffIDs, func(l layer, diffID string) bool { return l.DiffID == diffID }) {
		a.fault("%s, its manifest and its configuration disagree", file)
	}
	marks := a.glob("layers/*/" + hex(record.ID))
	if len(marks) == 0 {
		a.fault("%s is unpacked nowhere", file)
	}
	for _, l := range record.Layers {
		a.layer(l)
		for _, mark := range marks {
			if !a.has(path.Dir(mark) + "/" + l.Folder) {
				a.fault("%s vouches for the missing layer %s", mark, l.Folder)
			}
		}
	}
}

func (a *audit) layer(l layer) {
	a.needed[l.Folder] = true
	blob, folders := a.read(a.blob(l.Blob)), a.glob("layers/*/"+l.Folder)
	if len(blob) != l.Size || len(folders) == 0 {
		a.fault("layer %s has %d bytes of %d, and the folders %q", l.Folder, len(blob), l.Size, folders)
	}
	for _, folder := range folders {
		if a.checked[folder+l.Blob] {
			continue
		}
		a.checked[folder+l.Blob] = true
		stream, err := streamOf(l, blob, filepath.Join(a.dir, folder))
		if err != nil || hexOf(stream) != hex(l.DiffID) || len(stream) != l.DiffSize {
			a.fault("%s does not give its diff id: %v", folder, err)
		}
		a.compare(folder, stream)
	}
}

func streamOf(l layer, blob []byte, folder string) ([]byte, error) {
	if l.Skeleton {
		return io.ReadAll(skeleton.NewReader(bytes.NewReader(blob), folder))
	}
	content, _, err := decompress.NewReader(bytes.NewReader(blob))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(content)
}

// compare takes a stream that lists each path once, and none by way of a link.
func (a *audit) compare(folder string, stream []byte) {
	for entries := tar.NewReader(bytes.NewReader(stream)); ; {
		header, err := entries.Next()
		if err != nil {
			return
		}
		name := path.Join(folder, header.Name)
		file := filepath.Join(a.dir, strings.Replace(name, "/.wh.", "/", 1))
		info, err := os.Lstat(file)
		same := err == nil && info.Mode() == header.FileInfo().Mode()
		switch {
		case path.Base(name) == ".wh..wh..opq":
			same = layerfs.IsOpaque(filepath.Dir(file))
		case strings.HasPrefix(path.Base(name), ".wh."):
			same = err == nil && info.Mode().Type() == os.ModeDevice|os.ModeCharDevice
		case header.Typeflag == tar.TypeLink:
			same = err == nil && info.Sys().(*syscall.Stat_t).Nlink > 1
		case header.Typeflag == tar.TypeSymlink:
			target, _ := os.Readlink(file)
			same = target == header.Linkname
		case header.Typeflag == tar.TypeReg:
			content, _ := io.ReadAll(entries)
			same = same && bytes.Equal(a.read(name), content)
		}
		if !same {
			a.fault("%s is not as its layer has it", name)
		}
	}
}

func (a *audit) names() {
	content, _ := os.ReadFile(filepath.Join(a.dir, "images/names"))
	previous := ""
	for line := range strings.Lines(string(content)) {
		fields := strings.Fields(line)
		if len(fields) < 3 || len(fields) > 4 || fields[0] <= previous || !strings.HasSuffix(line, "\n") {
			a.fault("the line of names %q is torn or out of order", line)
			continue
		}
		if previous = fields[0]; len(fields) == 4 && a.has("images/records/"+hex(fields[1])+".json") {
			var listed manifest
			a.decode(a.blob(fields[3]), &listed)
			for _, l := range listed.Layers {
				a.read(a.blob(l.Digest))
			}
		}
	}
}

func (a *audit) boxes() {
	for _, file := range a.glob("boxes/*/box.json") {
		var box struct {
			ImageID string `json:"image_id"`
			Mounts  []struct{ Volume string }
		}
		if a.decode(file, &box); box.ImageID != "" && !a.has("images/records/"+hex(box.ImageID)+".json") {
			a.fault("%s has lost its image", file)
		}
		for _, mount := range box.Mounts {
			if mount.Volume != "" && !a.has("volumes/"+mount.Volume) {
				a.fault("%s has lost its volume %s", file, mount.Volume)
			}
		}
	}
}

func (a *audit) volumes() {
	for _, folder := range a.glob("volumes/*") {
		var volume struct{ Name string }
		if a.decode(folder+"/volume.json", &volume); volume.Name != path.Base(folder) || !a.has(folder+"/data") {
			a.fault("%s is not whole", folder)
		}
	}
}

// litter spares an empty folder of a box, which kern leaves for a minute since its maker may be about to lock it.
func (a *audit) litter() {
	for _, file := range slices.Concat(a.glob("images/blobs/sha256/*"), a.glob("layers/*/*"), a.glob("images/tmp/*"), a.glob("scratch/*/*")) {
		if !a.needed[path.Base(file)] {
			a.fault("%s is left over", file)
		}
	}
	for _, file := range a.glob("boxes/*/*") {
		if !a.has(path.Dir(file) + "/box.json") {
			a.fault("%s is left over", file)
		}
	}
	for _, link := range a.glob("names/*") {
		if id, _ := os.Readlink(filepath.Join(a.dir, link)); !a.has("boxes/" + id) {
			a.fault("%s is left over", link)
		}
	}
}

func TestTheAuditSeesDamage(t *testing.T) {
	t.Parallel()
	w := newWorld(t, onDisk)
	w.Shell(`kern load -i app.tar; kern build -q -t built context; kern box b --image built -v precious:/v -d -- true; kern wait b`).Exits(0)
	w.verifySwept()
	for damage, phrase := range map[string]string{
		`echo >>"$(ls images/blobs/sha256/* | head -1)"`: "another digest",
		`rm "$(ls -S images/blobs/sha256/* | head -1)"`:  "no such file",
		`echo >>layers/*/*/app/0/f0`:                     "not as its layer has it",
		`chmod 777 layers/*/*/app/0`:                     "not as its layer has it",
		`echo no >layers/*/*/made`:                       "diff id",
		`rm -r "$(dirname layers/*/*/made)"`:             "missing layer",
		`truncate -s -1 images/names`:                    "torn",
		`truncate -s 9 images/records/*`:                 "JSON",
		`rm images/records/*`:                            "lost its image",
		`rm volumes/precious/volume.json`:                "not whole",
		`mkdir images/tmp/1`:                             "left over",
	} {
		copied := t.TempDir()
		w.asRoot(`cp -a "$1/." "$2"; cd "$2"; `+damage, w.state, copied)
		if found := strings.Join(faultsOf(copied, true), "\n"); !strings.Contains(found, phrase) {
			t.Errorf("after %s the audit finds only:\n%s", damage, found)
		}
	}
}
