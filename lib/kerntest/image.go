package kerntest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"
)

// A File is an entry of a layer. Its size is that of Content.
type File struct {
	tar.Header
	Content string
}

// A Layer is the entries of a tar stream, in order.
type Layer []File

// FileTime is the modification time that the builders below give.
var FileTime = time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)

func entry(kind byte, name string, mode int64, target string) File {
	return File{Header: tar.Header{Typeflag: kind, Name: name, Mode: mode, Linkname: target, ModTime: FileTime}}
}

// Regular is a file that root owns.
func Regular(name, content string, mode int64) File {
	file := entry(tar.TypeReg, name, mode, "")
	file.Content = content
	return file
}

// Dir is a folder that root owns.
func Dir(name string, mode int64) File { return entry(tar.TypeDir, name, mode, "") }

// Symlink is a symbolic link.
func Symlink(name, target string) File { return entry(tar.TypeSymlink, name, 0o777, target) }

// Hardlink is another name for an earlier file.
func Hardlink(name, target string) File { return entry(tar.TypeLink, name, 0o644, target) }

// Owned returns the file with another owner.
func (f File) Owned(uid, gid int) File {
	f.Uid, f.Gid = uid, gid
	return f
}

// Xattr returns the file with one more extended attribute.
func (f File) Xattr(name, value string) File {
	records := map[string]string{"SCHILY.xattr." + name: value}
	for key, old := range f.PAXRecords {
		records[key] = old
	}
	f.PAXRecords = records
	return f
}

// Busybox is a small, complete root file system around Debian's busybox-static.
func Busybox(t testing.TB) Layer {
	t.Helper()
	const path = "/bin/busybox"
	program, err := os.ReadFile(path)
	Must(t, err)
	applets, err := exec.Command(path, "--list").Output()
	Must(t, err)
	layer := Layer{
		Dir("bin", 0o755), Regular("bin/busybox", string(program), 0o755),
		Dir("etc", 0o755),
		Regular("etc/passwd", "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n", 0o644),
		Regular("etc/group", "root:x:0:\nnobody:x:65534:\n", 0o644),
		Dir("root", 0o700), Dir("tmp", 0o1777),
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			layer = append(layer, Symlink("bin/"+applet, "busybox"))
		}
	}
	return layer
}

// Tar is the layer's tar stream.
func (layer Layer) Tar(t testing.TB) []byte {
	t.Helper()
	var stream bytes.Buffer
	writer := tar.NewWriter(&stream)
	for _, file := range layer {
		file.Size = int64(len(file.Content))
		Must(t, writer.WriteHeader(&file.Header))
		_, err := writer.Write([]byte(file.Content))
		Must(t, err)
	}
	Must(t, writer.Close())
	return stream.Bytes()
}

// An Image is what goes into an archive.
type Image struct {
	Name   string         // none if empty
	Config map[string]any // the OCI "config" object: Entrypoint, Cmd, Env, User, WorkingDir
	Arch   string         // this machine's if empty
	Layers []Layer
}

// Archive is the entries of the archive that `docker save` would write for images.
func Archive(t testing.TB, images ...Image) Layer {
	t.Helper()
	var archive Layer
	add := func(content []byte, suffix string) (name, digest string) {
		hex := fmt.Sprintf("%x", sha256.Sum256(content))
		archive = append(archive, Regular(hex+suffix, string(content), 0o644))
		return hex + suffix, "sha256:" + hex
	}
	var manifest []map[string]any
	for _, image := range images {
		files, diffIDs := []string{}, []string{}
		for _, layer := range image.Layers {
			file, diffID := add(layer.Tar(t), ".tar")
			files, diffIDs = append(files, file), append(diffIDs, diffID)
		}
		if image.Arch == "" {
			image.Arch = runtime.GOARCH
		}
		config, _ := add(encode(t, map[string]any{
			"architecture": image.Arch, "os": "linux", "created": FileTime, "config": image.Config,
			"rootfs": map[string]any{"type": "layers", "diff_ids": diffIDs},
		}), ".json")
		manifest = append(manifest, map[string]any{"Config": config, "RepoTags": strings.Fields(image.Name), "Layers": files})
	}
	return append(archive, Regular("manifest.json", string(encode(t, manifest)), 0o644))
}

// Load stores an image with kern-load, and returns what that printed.
func (l *Login) Load(name string, config map[string]any, layers ...Layer) Result {
	l.t.Helper()
	cmd := l.Command("kern-load")
	cmd.Stdin = bytes.NewReader(Archive(l.t, Image{Name: name, Config: config, Layers: layers}).Tar(l.t))
	return l.Run(cmd).Exits(0)
}

func encode(t testing.TB, value any) []byte {
	t.Helper()
	encoded, err := json.Marshal(value)
	Must(t, err)
	return encoded
}
