package main

import (
	"archive/tar"
	"cmp"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"kern/kern-build/internal/layer"
	"kern/lib/boxroot"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/imagestore"
	"kern/lib/layerfs"
	"kern/lib/tarcopy"
	"kern/lib/tree"
)

// copyChanges makes a layer of a copy of the box's writable one, which the box keeps.
func copyChanges(store *layer.Store, box *boxstore.Box, below layer.Stack) (*imagestore.Layer, error) {
	upper := box.Path(boxstore.UpperDir)
	from, err := unix.Open(upper, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == unix.ENOENT && box.Spec.ReadOnly {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer unix.Close(from)
	dir, err := store.TempDir()
	if err != nil {
		return nil, err
	}
	to, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer to.Close()

	// A copy has neither of an overlay's two ways to delete.
	var deleted, emptied []string
	unpacker := tarcopy.Unpacker{Faithful: true, Adjust: func(header *tar.Header) (bool, error) {
		if header.Typeflag == tar.TypeDir && layerfs.IsOpaque(box.Path(header.Name)) {
			emptied = append(emptied, header.Name)
		}
		return true, nil
	}}
	err = unpacker.Copy(int(to.Fd()), func(out tarcopy.Writer) error {
		packer := tarcopy.Packer{Writer: out, Skipped: func(name, _ string) { deleted = append(deleted, name) }}
		return packer.PackOpened(from, boxstore.UpperDir)
	})
	if err == nil {
		err = mark(int(to.Fd()), deleted, emptied)
	}
	if err != nil {
		return nil, err
	}
	root, err := boxroot.Layers(store.State, below, store.Space.Map)
	copied := path.Join(dir, boxstore.UpperDir)
	if err == nil {
		err = layer.RemoveStubs(copied, root.Files, mountTargets(&box.Spec))
	}
	if err != nil {
		return nil, err
	}
	return store.Add(copied, below, layer.Owners{Creator: box.Spec.Process.User.Owner, Original: upper})
}

func mark(root int, deleted, emptied []string) error {
	in := func(dir string, change func(fd int) error) error {
		fd, err := tree.OpenBeneath(root, dir, unix.O_RDONLY|unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		return cmp.Or(change(fd), unix.Close(fd))
	}
	var err error
	for _, name := range deleted {
		err = cmp.Or(err, in(path.Dir(name), func(dir int) error { return unix.Mknodat(dir, path.Base(name), unix.S_IFCHR, 0) }))
	}
	for _, name := range emptied {
		err = cmp.Or(err, in(name, func(dir int) error { return unix.Fsetxattr(dir, layerfs.OpaqueXattr, []byte("y"), 0) }))
	}
	return err
}

func mountTargets(spec *boxspec.Spec) (targets []string) {
	for _, mount := range spec.Mounts {
		targets = append(targets, mount.Target)
	}
	for _, disk := range spec.Disks {
		targets = append(targets, disk.Target())
	}
	if len(spec.Secrets) > 0 {
		targets = append(targets, boxspec.SecretsDir)
	}
	return targets
}
