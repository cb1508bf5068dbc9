package imagestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kern/lib/imagename"
	"kern/lib/state"
)

// minIDPrefix keeps a short name such as "db" from matching an id by chance.
const minIDPrefix = 3

// noDigest stands in the names file for the digest of an image that no registry supplied.
const noDigest = "-"

// CheckName refuses a name under which no image may be stored.
func CheckName(name imagename.Name) error {
	if name.Short() == HostImage+":latest" {
		return fmt.Errorf("the image name %q is reserved for the host's own programs; use another name or tag", HostImage)
	}
	return nil
}

func (s Store) namesPath() string { return s.dir.Path("images", "names") }

// Names lists every name with its image, sorted by name. After a killed
// removal, some may be of images that Images does not list.
func (s Store) Names() ([]Line, error) {
	content, err := os.ReadFile(s.namesPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []Line
	for row := range strings.Lines(string(content)) {
		var line Line
		line.Image, row, _ = strings.Cut(strings.TrimSpace(row), " ")
		line.ID, line.Digest, _ = strings.Cut(row, " ")
		if line.Digest == noDigest {
			line.Digest = ""
		}
		names = append(names, line)
	}
	return names, nil
}

// editNames rewrites the names file, without the names whose image is gone.
func (w *Writer) editNames(edit func(names []Line) []Line) error {
	old, err := w.Names()
	if err != nil {
		return err
	}
	ids, err := recordIDs(w.recordsDir())
	if err != nil {
		return err
	}
	names := edit(slices.DeleteFunc(slices.Clone(old), func(line Line) bool {
		_, stored := slices.BinarySearch(ids, line.ID)
		return !stored
	}))
	slices.SortFunc(names, func(a, b Line) int { return strings.Compare(a.Image, b.Image) })
	if slices.Equal(names, old) {
		return nil
	}
	var content []byte
	for _, line := range names {
		if line.Digest == "" {
			line.Digest = noDigest
		}
		content = fmt.Appendln(content, line.Image, line.ID, line.Digest)
	}
	// By way of the writer's folder, where what a kill leaves is reclaimed.
	staged := filepath.Join(w.work, "names")
	if err := state.WriteFile(staged, content); err != nil {
		return err
	}
	if err := os.Rename(staged, w.namesPath()); err != nil {
		return err
	}
	return state.SyncDir(filepath.Dir(w.namesPath()))
}

// find resolves what a user typed. The Image of the result is empty when that
// was an id. As in Docker, a name wins over the start of an id.
func (s Store) find(ref string) (Line, error) {
	hex := Hex(ref)
	if id := imagename.DigestPrefix + hex; imagename.IsDigest(id) {
		return Line{ID: id}, nil
	}
	name, err := imagename.Parse(ref)
	if err != nil {
		return Line{}, err
	}
	names, err := s.Names()
	if err != nil {
		return Line{}, err
	}
	full, tagPrefix := name.String(), name.Repository()+":"
	at := slices.IndexFunc(names, func(line Line) bool { return line.Image == full })
	if at < 0 && name.Digest != "" {
		// An image that was pulled by tag answers to its digest too.
		at = slices.IndexFunc(names, func(line Line) bool {
			return line.Digest == name.Digest && strings.HasPrefix(line.Image, tagPrefix)
		})
	}
	if at >= 0 && imagename.IsDigest(names[at].ID) {
		return names[at], nil
	}
	if len(hex) < minIDPrefix || !imagename.IsHex(hex) {
		return Line{}, notFound(ref)
	}
	ids, err := recordIDs(s.recordsDir())
	ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(Hex(id), hex) })
	switch {
	case err != nil:
		return Line{}, err
	case len(ids) == 0:
		return Line{}, notFound(ref)
	case len(ids) > 1:
		return Line{}, fmt.Errorf("the ids of %d images start with %s; give more digits", len(ids), hex)
	}
	return Line{ID: ids[0]}, nil
}
