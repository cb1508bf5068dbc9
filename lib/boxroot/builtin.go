package boxroot

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"kern/lib/state"
)

// An entry is a file of a layer that kern makes itself. Parents come first.
type entry struct {
	path    string
	mode    fs.FileMode
	content string // of a file, or the target of a link
}

const (
	dir  = fs.ModeDir | 0o755
	file = fs.FileMode(0o644)
	link = fs.ModeSymlink
)

// builtinLayer returns the path, relative to the state directory, of a layer
// with these entries. It is named for its content and made on first use.
func builtinLayer(stateDir state.Dir, entries []entry) (string, error) {
	hash := fnv.New64a()
	for _, e := range entries {
		hash.Write([]byte(e.path + "\x00" + e.mode.String() + e.content + "\x00"))
	}
	layer := "builtin/" + strconv.FormatUint(hash.Sum64(), 36)
	path := stateDir.Path(layer)
	if unix.Access(path, unix.F_OK) == nil {
		return layer, nil
	}
	if err := writeLayer(path, entries); err != nil {
		return "", fmt.Errorf("preparing the box's root: %w", err)
	}
	return layer, nil
}

func writeLayer(path string, entries []entry) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	for _, e := range append(entries[:len(entries):len(entries)], entry{path: ".", mode: dir}) {
		if err := e.create(filepath.Join(draft, e.path)); err != nil {
			return err
		}
	}
	// Another box may have made the same layer meanwhile.
	if err := os.Rename(draft, path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (e entry) create(path string) error {
	var err error
	switch {
	case e.mode == link:
		return os.Symlink(e.content, path)
	case e.mode.IsDir():
		err = os.MkdirAll(path, 0o700)
	case e.content == "":
		err = os.WriteFile(path, nil, 0o600)
	default:
		err = state.WriteFile(path, []byte(e.content))
	}
	if err != nil {
		return err
	}
	return os.Chmod(path, e.mode) // whatever the umask
}
