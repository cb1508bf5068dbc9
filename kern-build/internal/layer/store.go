// Package layer makes layers. Each starts as the upper folder of an overlay, and
// that very folder goes into the store. All of it needs the mapped user namespace.
package layer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kern/kern-build/internal/memo"
	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/imageconfig"
	"kern/lib/imagestore"
	"kern/lib/layerfs"
	"kern/lib/state"
	"kern/lib/userns"
)

// A Store is one command's use of the image store.
type Store struct {
	*imagestore.Writer
	State state.Dir
	Space userns.Space
	Epoch *time.Time // no file is newer

	owners memo.Of[map[string]idmap.Owner] // by the folders of layers
}

// With calls work with the store, and with the folder of the layers as the working
// one, from which the names of an overlay's layers fit its options.
func With(space userns.Space, work func(*Store) error) (err error) {
	s := &Store{Space: space}
	if s.State, err = state.Open(); err != nil {
		return err
	}
	warn := func(err error) { cli.Notice("%v", err) }
	if s.Writer, err = imagestore.Open(s.State).Write(warn); err == nil {
		if err = errors.Join(os.MkdirAll(s.Dir(), 0o700), os.Chdir(s.Dir())); err == nil {
			err = work(s)
		}
		if err := s.Close(); err != nil {
			warn(err)
		}
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("%w; free some space, for instance with 'kern builds prune'", err)
	}
	return err
}

// Dir is the folder of the layers.
func (s *Store) Dir() string { return s.LayersDir(s.Space.Key()) }

// A Stack is the layers of a file system, lowest first. It never changes.
type Stack []imagestore.Layer

// ChainID names the content of the stack, and is empty for an empty one.
func (stack Stack) ChainID() (chain string) {
	for _, layer := range stack {
		chain = imageconfig.ChainID(chain, layer.DiffID)
	}
	return chain
}

// Has reports whether a layer's folder is in the stack.
func (stack Stack) Has(layer imagestore.Layer) bool {
	return slices.ContainsFunc(stack, func(other imagestore.Layer) bool { return other.Folder == layer.Folder })
}

// With returns the stack with another layer on top.
func (stack Stack) With(layer imagestore.Layer) (Stack, error) {
	if len(stack) == imagestore.MaxLayers {
		return nil, fmt.Errorf("the image would have more than %d layers; join some instructions", imagestore.MaxLayers)
	}
	return append(slices.Clip(stack), layer), nil
}

// Files shows a stack without mounting it.
func (s *Store) Files(stack Stack) *layerfs.Stack {
	var folders []string
	for _, layer := range slices.Backward(stack) {
		folders = append(folders, filepath.Join(s.Dir(), layer.Folder))
	}
	return layerfs.New(folders)
}
