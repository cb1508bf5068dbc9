package boxroot

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/imagestore"
	"kern/lib/sibling"
	"kern/lib/state"
)

// Image returns the root made of a stored image, with its owners as ids shows
// them. The image cannot be removed for as long as the root is reachable.
func Image(stateDir state.Dir, held *imagestore.Held, ids idmap.Map) (*Root, error) {
	base, err := builtinLayer(stateDir, mountPoints)
	if err != nil {
		return nil, err
	}
	root := &Root{Config: held.Config, Platform: held.Platform, FileIDs: ids, held: held}
	if err := root.Remap(stateDir, ids); err != nil {
		return nil, err
	}
	for _, layer := range slices.Backward(held.Layers) {
		root.Layers = append(root.Layers, layer.Folder)
	}
	root.Layers = append(root.Layers, "../../"+base)
	return root.withFiles(), nil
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
	_, err := RunPull("--unpack-as", ids.Caller.String(), r.held.ID)
	return err
}

// RunPull runs kern-pull, which reports its own progress and errors, and returns its stdout.
func RunPull(args ...string) ([]byte, error) {
	path, err := sibling.Find("kern-pull")
	if err != nil {
		return nil, err
	}
	pull := exec.Command(path, args...)
	pull.Stderr = os.Stderr
	pull.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := pull.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == cli.ExitFailed {
		return nil, &cli.Exit{Code: cli.ExitFailed}
	} else if err != nil {
		return nil, fmt.Errorf("kern-pull: %w", err)
	}
	return output, nil
}
