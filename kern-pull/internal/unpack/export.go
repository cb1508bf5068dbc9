package unpack

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/layerfs"
)

// Export copies what a stack of layers, highest first, shows into the empty
// folder dest. The copy lies outside the private store, so it is made harmless:
// it belongs to the caller, who can delete it, and no file in it grants a privilege.
func Export(layers []string, dest string, host *Host) error {
	out, err := New(dest, "", host, nothingBelow)
	if err != nil {
		return err
	}
	defer out.Close()
	stack := layerfs.New(layers)
	firstName := map[uint64]string{} // by inode
	for _, layer := range layers {
		err := filepath.WalkDir(layer, func(file string, found fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			name := path.Join("/", strings.TrimPrefix(file, layer))
			entry, err := stack.Lstat(name)
			switch {
			case err != nil:
				return err
			case found.IsDir() && (entry == nil || !entry.IsDir()):
				return fs.SkipDir
			case entry == nil || entry.Layer != layer:
				return nil
			}
			if first, linked := firstName[entry.Stat.Ino]; linked {
				err = out.makeHardLink(name, first)
			} else {
				err = out.copyHarmlessly(entry, name)
			}
			if !entry.IsDir() && entry.Stat.Nlink > 1 {
				firstName[entry.Stat.Ino] = name
			}
			if err != nil {
				return fmt.Errorf("%.200q: %w", name, withoutPath(err))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return out.Finish()
}

func (l *Layer) copyHarmlessly(entry *layerfs.Entry, name string) error {
	header, err := headerOf(entry, name)
	if err != nil {
		return err
	}
	header.Uid, header.Gid = int(l.host.space.Caller.UID), int(l.host.space.Caller.GID)
	header.Mode &^= unix.S_ISUID | unix.S_ISGID
	if header.Typeflag == tar.TypeDir {
		header.Mode |= unix.S_IRWXU
	}
	maps.DeleteFunc(*xattrs(header), func(attribute, _ string) bool { return !strings.HasPrefix(attribute, "user.") })
	content, err := openContent(entry, name)
	if err != nil {
		return err
	}
	defer content.Close()
	return l.add(header, content)
}
