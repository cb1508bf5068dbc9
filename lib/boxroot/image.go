package boxroot

import (
	"slices"

	"kern/lib/boxspec"
	"kern/lib/idmap"
	"kern/lib/imagestore"
	"kern/lib/sibling"
	"kern/lib/state"
)

// Image returns the root made of a stored image, with its owners as ids shows
// them. The image cannot be removed for as long as the root is reachable.
func Image(stateDir state.Dir, held *imagestore.Held, ids idmap.Map) (*Root, error) {
	root := &Root{Config: held.Config, Platform: held.Platform, FileIDs: ids, held: held}
	if err := root.Remap(stateDir, ids); err != nil {
		return nil, err
	}
	return root.stack(stateDir, held.Layers)
}

// Layers returns the root made of layers that the caller keeps in the store, unpacked under ids.
func Layers(stateDir state.Dir, layers []imagestore.Layer, ids idmap.Map) (*Root, error) {
	root := &Root{Dir: imagestore.Open(stateDir).LayersDir(ids.Key()), FileIDs: ids}
	return root.stack(stateDir, layers)
}

func (r *Root) stack(stateDir state.Dir, layers []imagestore.Layer) (*Root, error) {
	base, err := builtinLayer(stateDir, mountPoints)
	if err != nil {
		return nil, err
	}
	for _, layer := range slices.Backward(layers) {
		r.Layers = append(r.Layers, layer.Folder)
	}
	r.Layers = append(r.Layers, "../../"+base)
	return r.withFiles(), nil
}

// Remap switches an image to the layers that are right under ids, and unpacks
// them on first use. Files stays as it is: under the usual map the caller may read more.
func (r *Root) Remap(stateDir state.Dir, ids idmap.Map) error {
	if r.held == nil {
		return nil
	}
	store, key := imagestore.Open(stateDir), ids.Key()
	if r.Dir == store.LayersDir(key) {
		return nil
	}
	r.Dir = store.LayersDir(key)
	if store.Unpacked(r.held.Image, key) {
		return nil
	}
	_, err := sibling.Run("kern-pull", "--unpack-as", ids.Caller.String(), r.held.ID)
	return err
}

// Reopen returns the root of a box that was created earlier.
func Reopen(stateDir state.Dir, spec *boxspec.Spec) (*Root, error) {
	if spec.Rootfs != "" {
		return Folder(stateDir, spec.Rootfs)
	} else if spec.ImageID == "" {
		return Host(stateDir)
	}
	held, err := imagestore.Open(stateDir).Use(spec.ImageID)
	if err != nil {
		return nil, err
	}
	root, err := Image(stateDir, held, spec.IDs.Usual())
	if err == nil {
		err = root.Remap(stateDir, spec.IDs)
	}
	if err != nil {
		held.File.Close()
	}
	return root, err
}

// Close lets go of the image.
func (r *Root) Close() {
	if r.held != nil {
		r.held.File.Close()
	}
}
