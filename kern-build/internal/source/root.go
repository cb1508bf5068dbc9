// Package source finds the files that an instruction copies, in a build's
// context or in a stage. No link and no ".." leads out of either.
package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/idmap"
	"kern/lib/layerfs"
	"kern/lib/tree"
)

// A Root is a tree of files to copy from.
type Root struct {
	Name string // for messages

	// IsFolder is for the user's files, which may change and whose owners mean nothing in an image.
	IsFolder bool

	// Withheld, if set, tells which files of a folder must not reach an image, whatever their names.
	Withheld func(path string, stat *unix.Stat_t) bool
	// TrueOwner, if set, tells the owner that the file at an absolute path cannot have on disk.
	TrueOwner func(path string) (idmap.Owner, error)

	fd     int
	ignore *Filter
}

// OpenFolder returns a folder of the user's, less what ignore matches.
func OpenFolder(name, dir string, ignore *Filter) (*Root, error) {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("%s, %s: %w", name, dir, err)
	}
	return &Root{Name: name, IsFolder: true, fd: fd, ignore: ignore}, nil
}

// Mounted takes over the descriptor of the root of a stage or an image.
func Mounted(name string, fd int) *Root { return &Root{Name: name, fd: fd} }

// Close lets go of the files.
func (r *Root) Close() { unix.Close(r.fd) }

// A Match is a tree that a source of an instruction names.
type Match struct {
	Root *Root
	Name string // the source's last part, which may have been a link's
	Path string // relative, and free of links
	*Node
}

// HasWildcard reports whether a source is a pattern.
func HasWildcard(source string) bool { return strings.ContainsAny(source, "*?[") }

// Find returns what a source names, with the links that lead there followed. A pattern may match nothing.
func (r *Root) Find(source string, exclude *Filter) ([]Match, error) {
	files := layerfs.New([]string{fmt.Sprint("/proc/self/fd/", r.fd, "/.")})
	names, isPattern := []string{path.Join("/", source)}, HasWildcard(source)
	if isPattern {
		var err error
		if names, err = r.glob(files, names[0]); err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
	}
	var matches []Match
	for _, name := range names {
		match, err := r.match(files, name, exclude)
		switch {
		case errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR):
			return nil, fmt.Errorf("%s is not in %s", name[1:], r.Name)
		case err != nil:
			return nil, err
		case match.Node == nil && !isPattern:
			return nil, fmt.Errorf("%s is in %s, but is left out: by .dockerignore, or as a secret", source, r.Name)
		case match.Node != nil && (match.IsDir() || !exclude.judge(match.Name, verdict{}).matched):
			matches = append(matches, match)
		}
	}
	return matches, nil
}

// FindOne is Find for a path that is no pattern, whatever is in it.
func (r *Root) FindOne(name string) (Match, error) {
	matches, err := r.Find(escape(name), nil)
	if len(matches) == 0 && err == nil {
		err = fmt.Errorf("%s is not in %s", name, r.Name)
	}
	return append(matches, Match{})[0], err
}

func escape(name string) string {
	if !HasWildcard(name) {
		return name
	}
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(name)
}

func (r *Root) match(files *layerfs.Stack, name string, exclude *Filter) (match Match, err error) {
	resolved, hidden, err := r.resolve(files, name)
	if err != nil || hidden {
		return match, err
	}
	match = Match{Root: r, Name: path.Base(name), Path: resolved}
	match.Node, err = r.list(resolved, exclude)
	return match, err
}

// resolve returns a relative path. It is hidden if it leads through an ignored link.
func (r *Root) resolve(files *layerfs.Stack, name string) (resolved string, hidden bool, err error) {
	resolved, err = files.Resolve(name, func(step string) bool {
		entry, _ := files.Lstat(step)
		ignored := entry != nil && entry.IsLink() && r.verdict(step[1:]).matched
		hidden = hidden || ignored
		return ignored
	})
	return path.Join(".", resolved), hidden, err
}

// verdict goes down from the top, as a listing does.
func (r *Root) verdict(name string) (v verdict) {
	for end := 1; r.ignore != nil && end <= len(name); end++ {
		if end == len(name) || name[end] == '/' {
			v = r.ignore.judge(name[:end], v)
		}
	}
	return v
}

// glob returns the absolute paths that a clean, absolute pattern matches.
func (r *Root) glob(files *layerfs.Stack, pattern string) ([]string, error) {
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, err
	}
	found := []string{"/"}
	for part := range strings.SplitSeq(pattern[1:], "/") {
		var next []string
		for _, dir := range found {
			names, err := r.namesIn(files, dir)
			if err != nil {
				return nil, err
			}
			for _, name := range names {
				// A name with brackets, as web frameworks have, also stands for itself.
				if matched, _ := path.Match(part, name); matched || part == name {
					next = append(next, path.Join(dir, name))
				}
			}
		}
		found = next
	}
	return found, nil
}

// namesIn is empty for anything but a folder.
func (r *Root) namesIn(files *layerfs.Stack, dir string) ([]string, error) {
	resolved, hidden, err := r.resolve(files, dir)
	if v := r.verdict(resolved); err != nil || hidden || v.matched && !r.ignore.mayExceptBelow(resolved) {
		return nil, err
	}
	fd, err := tree.OpenBeneath(r.fd, resolved, unix.O_RDONLY|unix.O_DIRECTORY)
	if err == unix.ENOTDIR || err == unix.ENOENT {
		return nil, nil
	} else if err != nil {
		return nil, &fs.PathError{Op: "open", Path: resolved, Err: err}
	}
	folder := os.NewFile(uintptr(fd), resolved)
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	slices.Sort(names)
	return names, err
}
