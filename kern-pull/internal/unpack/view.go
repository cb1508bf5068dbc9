package unpack

import (
	"archive/tar"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/layerfs"
)

const (
	maxLinks = 40  // the kernel's limit on links followed in one path
	maxDepth = 255 // bounds the work that one name can cause
)

var errTooDeep = fmt.Errorf("it lies more than %d folders deep, which is the limit", maxDepth)

// resolve follows the links in name as a process whose root is the image, as
// extracted so far, would. The result need not exist.
func (l *Layer) resolve(name string) (string, error) {
	if _, isFolder := l.folders[name]; isFolder && strings.Count(name, "/") <= maxDepth {
		return name, nil
	}
	resolved, rest := "/", name
	for links := 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, part)
		if strings.Count(next, "/") > maxDepth {
			return "", errTooDeep
		} else if len(next) >= unix.PathMax {
			return "", unix.ENAMETOOLONG
		}
		target, err := l.readLink(next)
		if err != nil {
			return "", err
		}
		if target == "" {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", unix.ELOOP
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = target + "/" + rest
	}
	return resolved, nil
}

// readLink returns the target of the link at name, or "" if there is none.
func (l *Layer) readLink(name string) (string, error) {
	if _, isFolder := l.folders[name]; isFolder {
		return "", nil
	}
	if kind := l.ownKind(name); kind == unix.S_IFLNK {
		return os.Readlink(l.root + name)
	}
	entry, err := l.inherited(name)
	if entry == nil || !entry.IsLink() {
		return "", err
	}
	return os.Readlink(entry.Layer + name)
}

// ownKind is the file type of this layer's entry at name, or 0 if it has none.
func (l *Layer) ownKind(name string) uint32 {
	var stat unix.Stat_t
	if _, inFolder := l.folders[path.Dir(name)]; !inFolder || unix.Lstat(l.root+name, &stat) != nil {
		return 0
	}
	return stat.Mode & unix.S_IFMT
}

// inherited is the lower entry that shows at name, or nil.
func (l *Layer) inherited(name string) (*layerfs.Entry, error) {
	if l.deleted[name] {
		return nil, nil
	}
	return l.beneath(name)
}

// beneath is the lower entry that would show at name but for a whiteout of name itself, or nil.
func (l *Layer) beneath(name string) (*layerfs.Entry, error) {
	for at := name; at != "/"; at = path.Dir(at) {
		if dir := path.Dir(at); l.deleted[dir] || l.emptied[dir] {
			return nil, nil
		}
		if _, isFolder := l.folders[at]; !isFolder && l.ownKind(at) != 0 {
			return nil, nil
		}
	}
	lower, err := l.lower()
	if err != nil {
		return nil, err
	}
	return lower.Lstat(name)
}

// impliedHeader gives the attributes of a folder that has no entry in this layer.
func (l *Layer) impliedHeader(name string) (*tar.Header, error) {
	entry, err := l.inherited(name)
	if err != nil {
		return nil, err
	}
	if entry == nil || !entry.IsDir() || entry.Layer == "" {
		return &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Now()}, nil
	}
	return headerOf(entry, name)
}

// headerOf describes a file of a finished layer as a tar entry would.
func headerOf(entry *layerfs.Entry, name string) (*tar.Header, error) {
	stat, file := &entry.Stat, entry.Layer+name
	header := &tar.Header{
		Name: name, Mode: int64(stat.Mode &^ unix.S_IFMT), Uid: int(stat.Uid), Gid: int(stat.Gid),
		ModTime: time.Unix(stat.Mtim.Unix()),
	}
	attributes, err := readXattrs(file)
	if err != nil {
		return nil, err
	}
	*xattrs(header) = attributes
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		header.Typeflag = tar.TypeDir
	case unix.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	case unix.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = os.Readlink(file)
	default:
		header.Typeflag, header.Size = tar.TypeReg, stat.Size
		if stat.Blocks*512 < stat.Size {
			header.Typeflag = tar.TypeGNUSparse
		}
	}
	return header, err
}
