// Package boxroot finds the files that a box starts from: an image, a folder or the host's programs.
package boxroot

import (
	"fmt"
	"os"
	"slices"

	"kern/lib/boxspec"
	"kern/lib/idmap"
	"kern/lib/imagestore"
	"kern/lib/layerfs"
	"kern/lib/state"
)

// A Root is the read-only part of a box's file system.
type Root struct {
	Dir    string   // absolute; the folder that Layers are relative to
	Layers []string // highest first; short, since they must fit one page of mount options
	Folder string   // for --rootfs, a folder that lies above the layers

	Mounts   []boxspec.Mount // parts that come from the host
	Config   imagestore.Config
	Platform string
	Files    *layerfs.Stack // for looking before the box exists
	FileIDs  idmap.Map      // translates the owners in Files; empty where they all count as root

	held *imagestore.Held
}

// mountPoints lies below every root, so that starting a box rarely has to create one on disk.
var mountPoints = []entry{
	{path: "dev", mode: dir}, {path: "proc", mode: dir}, {path: "sys", mode: dir}, {path: "etc", mode: dir},
	{path: "etc/hosts", mode: file}, {path: "etc/hostname", mode: file}, {path: "etc/resolv.conf", mode: file},
}

// Folder returns the root made of a folder of the user's.
func Folder(dir state.Dir, folder string) (*Root, error) {
	if info, err := os.Stat(folder); err != nil {
		return nil, fmt.Errorf("--rootfs: %w", err)
	} else if !info.IsDir() {
		return nil, fmt.Errorf("--rootfs %s: not a folder; an archive of an image goes to 'kern load'", folder)
	}
	base, err := builtinLayer(dir, mountPoints)
	if err != nil {
		return nil, err
	}
	return (&Root{Dir: string(dir), Layers: []string{base}, Folder: folder}).withFiles(), nil
}

func (r *Root) withFiles() *Root {
	var paths []string
	if r.Folder != "" {
		paths = append(paths, r.Folder)
	}
	paths = slices.Grow(paths, len(r.Layers))
	for _, layer := range r.Layers {
		paths = append(paths, r.Dir+"/"+layer)
	}
	r.Files = layerfs.New(paths)
	return r
}
