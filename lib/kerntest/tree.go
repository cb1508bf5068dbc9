package kerntest

import (
	"archive/tar"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A Tree is the files of a file system, by their absolute names.
type Tree map[string]File

// PackTree is a command that prints the working folder for ReadTree.
const PackTree = "tar --create --format=posix --numeric-owner --xattrs --xattrs-include='user.*' --hard-dereference ."

// ReadTree takes a tar stream.
func ReadTree(t testing.TB, stream string) Tree {
	t.Helper()
	files := Tree{}
	for entries := tar.NewReader(strings.NewReader(stream)); ; {
		header, err := entries.Next()
		if err == io.EOF {
			return files
		}
		Must(t, err)
		content, err := io.ReadAll(entries)
		Must(t, err)
		files[path.Clean("/"+header.Name)] = File{Header: *header, Content: string(content)}
	}
}

// Describe gives the file's mode, owner, start, target and extended attributes.
func (f File) Describe() string {
	xattrs := maps.Clone(f.PAXRecords)
	maps.DeleteFunc(xattrs, func(key, _ string) bool { return !strings.HasPrefix(key, "SCHILY.xattr.") })
	return fmt.Sprintf("%v %d:%d %.200q -> %q %v", f.FileInfo().Mode(), f.Uid, f.Gid, f.Content, f.Linkname, xattrs)
}

// Differences has a line for each. It compares times only where want has one of the year of FileTime.
func (got Tree) Differences(want Tree) (report string) {
	for name := range got {
		if _, ok := want[name]; !ok {
			report += fmt.Sprintf("%s: should not exist\n", name)
		}
	}
	for name, w := range want {
		g, ok := got[name]
		switch {
		case !ok:
			report += fmt.Sprintf("%s: missing\n", name)
		case g.Describe() != w.Describe() || g.Content != w.Content:
			report += fmt.Sprintf("%s: got %s, want %s\n", name, g.Describe(), w.Describe())
		case w.ModTime.Year() == FileTime.Year() && !g.ModTime.Equal(w.ModTime):
			report += fmt.Sprintf("%s: got time %v, want %v\n", name, g.ModTime, w.ModTime)
		}
	}
	return report
}

// InLayers runs a script in a real overlay mount of the store's folders, lowest first. The store must have one id map.
func (l *Login) InLayers(folders []string, script string) Result {
	l.t.Helper()
	keys, _ := filepath.Glob(l.State("layers/*"))
	if len(keys) != 1 {
		l.t.Fatalf("the store has the id maps %q", keys)
	}
	var lower string
	for _, folder := range slices.Backward(folders) {
		lower += folder + ":"
	}
	args := []string{"--mount", "--map-root-user", "--map-auto"}
	if l.UID == 0 {
		args = args[:1]
	} else if path.Base(keys[0]) == "flat" {
		args = args[:2]
	}
	mount := `mkdir -p empty mnt; cd "$1"; mount -t overlay -o "userxattr,lowerdir=$2$HOME/empty" overlay ~/mnt; cd ~/mnt; `
	return l.Run(l.Command("unshare", append(args, "bash", "-euc", mount+script, "bash", keys[0], lower)...))
}
