package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/sandbox"
	"kern/lib/sibling"
	"kern/lib/volume"
)

// A creation is a new box's place in the state directory.
type creation struct {
	*boxstore.Hold
	spec           *boxspec.Spec
	previous       string // the stopped box that had the name
	releaseVolumes func()
}

// create gives the box its folder, its name and its volumes.
func create(config *sandbox.Config) (*creation, error) {
	store, spec := boxstore.Store{State: config.State}, config.Spec
	hold, err := store.Create(spec, config.FolderFD)
	if err != nil {
		return nil, err
	}
	config.FolderFD = hold.FolderFD
	c := &creation{Hold: hold, spec: spec, releaseVolumes: func() {}}
	if c.previous, err = store.ClaimName(spec); err != nil {
		hold.Discard()
		return nil, err
	}
	release, err := volume.Prepare(config.State, spec)
	if err == nil {
		c.releaseVolumes = sync.OnceFunc(release)
		err = fillVolumes(config)
	}
	if err != nil {
		c.undo()
		return nil, err
	}
	return c, nil
}

// fillVolumes has kern-volume copy the image's files into new volumes. It is run only if some may need that.
func fillVolumes(config *sandbox.Config) error {
	request := *config.Spec
	request.Mounts = slices.DeleteFunc(slices.Clone(request.Mounts), func(mount boxspec.Mount) bool {
		if mount.Volume == "" || mount.NoCopy || unix.Access(volume.Folder(config.State, &request, mount)+"/"+volume.FilledFile, unix.F_OK) == nil {
			return true
		}
		path, err := config.Root.Files.Resolve(mount.Target, nil)
		if err != nil {
			return !errors.Is(err, fs.ErrPermission)
		}
		entry, _ := config.Root.Files.Lstat(path)
		return entry == nil || !entry.IsDir()
	})
	if len(request.Mounts) == 0 {
		return nil
	}
	// Arguments are public, so these, which may hold secrets, are left out.
	request.Process, request.Labels, request.Service = boxspec.Process{}, nil, nil
	if config.Spec.Durable() {
		request.Service = &boxspec.Service{}
	}
	encoded, err := json.Marshal(&request)
	if err == nil {
		_, err = sibling.Run("kern-volume", "fill", string(encoded))
	}
	return err
}

func (c *creation) publish() error {
	defer c.releaseVolumes()
	return c.Publish(c.spec)
}

// undo leaves things as they were before a box that never ran. Its own error is the one to report.
func (c *creation) undo() {
	c.releaseVolumes()
	c.Discard()
	_ = c.Store.ReleaseName(c.spec, c.previous)
	if c.spec.Durable() {
		_ = volume.Remove(c.Store.State, c.spec.AnonymousVolumes(), func(string, string, error) {})
	}
}

// giveNotices is for a box that has started.
func (c *creation) giveNotices() {
	noteDisks(c.spec)
	if c.previous != "" && c.spec.Durable() {
		cli.Notice("the stopped box that was called %s is now %s", c.spec.Name, c.previous)
	} else if c.previous != "" {
		cli.Notice("the stopped box %s is known as %s until this one ends", c.spec.Name, c.previous)
	}
}
