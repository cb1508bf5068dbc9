package imagestore

import (
	"errors"

	"kern/lib/state"
)

// ErrNotFound is wrapped by the error for an image that the store does not hold.
var ErrNotFound = errors.New("no such image")

// A Store is the images of one state directory.
type Store struct{ dir state.Dir }

// Open returns the store in dir.
func Open(dir state.Dir) Store { return Store{dir} }

// LayersDir is the folder of the layers that were unpacked under the id map with this key.
func (s Store) LayersDir(mapKey string) string { return s.dir.Path("layers", mapKey) }
