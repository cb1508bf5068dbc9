package imagestore

import (
	"cmp"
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
	content, err := state.ReadFile(s.namesPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []Line
	for row := range strings.Lines(string(content)) {
		var line Line
		line.Image, row, _ = strings.Cut(strings.TrimSpace(row), " ")
		line.ID, row, _ = strings.Cut(row, " ")
		line.Digest, line.Manifest, _ = strings.Cut(row, " ")
		if line.Digest == noDigest {
			line.Digest = ""
		}
		names = append(names, line)
	}
	return names, nil
}

// editNames rewrites the names file, without the names whose image is gone. The store must be locked.
func (s Store) editNames(edit func(names []Line) []Line) error {
	old, err := s.Names()
	if err != nil {
		return err
	}
	ids, err := recordIDs(s.recordsDir())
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
		row := strings.Join([]string{line.Image, line.ID, cmp.Or(line.Digest, noDigest), line.Manifest}, " ")
		content = fmt.Appendln(content, strings.TrimSpace(row))
	}
	return s.replace(s.namesPath(), content)
}

// replace writes a file durably, by way of the temporary area, where what a
// kill leaves is reclaimed. The store must be locked.
func (s Store) replace(path string, content []byte) error {
	dir, err := os.MkdirTemp(s.tempDir(), "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	staged := filepath.Join(dir, "file")
	if err := state.WriteFile(staged, content); err != nil {
		return err
	}
	if err := os.Rename(staged, path); err != nil {
		return err
	}
	return state.SyncDir(filepath.Dir(path))
}

// addNames takes the names away from any other image. The store must be locked.
func (s Store) addNames(names ...Line) error {
	return s.editNames(func(all []Line) []Line {
		for _, name := range names {
			all = append(slices.DeleteFunc(all, func(old Line) bool { return old.Image == name.Image }), name)
		}
		return all
	})
}

// Tag gives the image that ref names one more name, which has the same digest and manifest.
func (s Store) Tag(ref string, name imagename.Name) error {
	// First without the lock, whose folder an empty store lacks.
	if _, err := s.Find(ref); err != nil {
		return err
	}
	return s.exclusively(func() error {
		line, err := s.Find(ref)
		if err != nil {
			return err
		}
		line.Image = name.String()
		return s.addNames(line)
	})
}

// SetDigest notes what a registry now calls a name, unless that has moved on since it was found.
func (s Store) SetDigest(name Line, digest string) error {
	return s.exclusively(func() error {
		return s.editNames(func(all []Line) []Line {
			if at := slices.Index(all, name); at >= 0 {
				all[at].Digest = digest
			}
			return all
		})
	})
}

// Find resolves a name, an id or the start of one, as Use does. For an id, the
// result has no Image, and the digest and the manifest of the first name with any.
func (s Store) Find(ref string) (Line, error) {
	found, err := s.find(ref)
	if err != nil {
		return Line{}, err
	}
	if _, err := os.Lstat(s.recordPath(found.ID)); errors.Is(err, fs.ErrNotExist) {
		return Line{}, notFound(ref)
	} else if err != nil || found.Image != "" {
		return found, err
	}
	names, err := s.Names()
	if at := slices.IndexFunc(names, func(line Line) bool { return line.ID == found.ID && line.Digest+line.Manifest != "" }); at >= 0 {
		found.Digest, found.Manifest = names[at].Digest, names[at].Manifest
	}
	return found, err
}

// Tags lists the names with a tag in a repository, such as docker.io/library/alpine.
func (s Store) Tags(repository string) ([]Line, error) {
	names, err := s.Names()
	return slices.DeleteFunc(names, func(line Line) bool {
		tag, ok := strings.CutPrefix(line.Image, repository+":")
		return !ok || strings.Contains(tag, "/")
	}), err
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
