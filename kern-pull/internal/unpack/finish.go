package unpack

import (
	"archive/tar"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/layerfs"
)

// Finish waits for the lower layers, and writes what depends on the layer as a whole.
func (l *Layer) Finish() error {
	var err error
	if l.folders["/"] == nil {
		if l.folders["/"], err = l.impliedHeader("/"); err != nil {
			return err
		}
	}
	if l.emptied["/"] {
		if err := l.emptyRoot(); err != nil {
			return err
		}
	}
	for _, step := range []func() error{
		func() error { return each(l.borrowed, l.keepLinked) },
		func() error { return each(l.deleted, l.markDeleted) },
		func() error { return each(l.emptied, l.markEmptied) },
		func() error { return each(l.folders, l.setAttributes) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// each visits paths from the deepest up, so that a folder comes after its contents.
func each[V any](paths map[string]V, visit func(name string) error) error {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(paths))) {
		if err := visit(name); err != nil {
			return fmt.Errorf("entry %.200q: %w", name, withoutPath(err))
		}
	}
	return nil
}

// emptyRoot deletes name by name, since overlayfs ignores the opaque mark on a layer's root.
func (l *Layer) emptyRoot() error {
	delete(l.emptied, "/")
	dirs, err := l.lowerDirs()
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			l.deleted["/"+entry.Name()] = true
		}
	}
	return nil
}

// markDeleted writes a whiteout only where there is something to hide:
// overlayfs lists one like a file in a folder that no lower layer has.
func (l *Layer) markDeleted(name string) error {
	entry, err := l.beneath(name)
	if entry == nil {
		return err
	}
	if _, isFolder := l.folders[name]; isFolder {
		return l.markOpaque(name)
	}
	if err := l.needFolder(path.Dir(name)); err != nil {
		return err
	}
	return l.delegate(path.Join(path.Dir(name), whiteoutPrefix+path.Base(name)), tar.Header{})
}

func (l *Layer) markEmptied(name string) error {
	entry, err := l.inherited(name)
	if entry == nil || !entry.IsDir() {
		return err
	}
	if err := l.needFolder(name); err != nil {
		return err
	}
	return l.markOpaque(name)
}

func (l *Layer) markOpaque(name string) error {
	if err := unix.Lsetxattr(l.root+name, layerfs.OpaqueXattr, []byte("y"), 0); err != nil {
		return fmt.Errorf("setting %s: %v; keep KERN_STATE_DIR on a file system with user xattrs, such as ext4, xfs or btrfs", layerfs.OpaqueXattr, err)
	}
	return nil
}

func (l *Layer) setAttributes(name string) error {
	return l.delegate(name, *l.folders[name])
}
