package builder

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"kern/kern-build/internal/layer"
	"kern/kern-build/internal/source"
	"kern/lib/imagestore"
)

// A copying is a COPY or an ADD.
type copying struct {
	*stage
	instructions.SourcesAndDest
	verb, from    string
	attributes    attributes
	link, parents bool
	excludes      []string
	checksum      string
	unpack        *bool // nil to unpack local archives only

	supply     supply
	root       *source.Root
	matches    map[string][]source.Match // by source
	downloads  map[string]source.Match   // by URL
	closeLater []func()
}

func (s *stage) newCopy(c *instructions.CopyCommand) (job, error) {
	j := &copying{stage: s, verb: "COPY", SourcesAndDest: c.SourcesAndDest, from: c.From, link: c.Link, parents: c.Parents, excludes: c.ExcludePatterns, unpack: new(false)}
	for _, name := range c.SourcePaths {
		if isURL(name) {
			return nil, errors.New("COPY does not download; use ADD")
		}
	}
	return j, j.prepare(c.Chown, c.Chmod)
}

func (s *stage) newAdd(c *instructions.AddCommand) (job, error) {
	j := &copying{stage: s, verb: "ADD", SourcesAndDest: c.SourcesAndDest, link: c.Link, excludes: c.ExcludePatterns, checksum: c.Checksum, unpack: c.Unpack}
	return j, cmp.Or(j.checkChecksum(), j.prepare(c.Chown, c.Chmod))
}

func (j *copying) prepare(chown, chmod string) (err error) {
	j.downloads = map[string]source.Match{}
	j.link = j.link && chmod == "" // as in BuildKit, where Dockerfiles rely on it to follow a link such as /bin
	j.attributes, err = j.parseAttributes(chown, chmod)
	return err
}

func (j *copying) describe(hash io.Writer) {
	fmt.Fprintf(hash, "%q %q %#v %v %q %t %t %q %t %t\n", j.SourcePaths, j.destination(), j.SourceContents,
		j.attributes.owner, j.attributes.modeText, j.link, j.parents, j.excludes, j.unpacks(false), j.unpacks(true))
}

// destination is absolute, and ends with a slash if it must be a folder.
func (j *copying) destination() string {
	name := j.image.Path(j.DestPath)
	if base := path.Base(j.DestPath); strings.HasSuffix(j.DestPath, "/") || base == "." || base == ".." {
		return strings.TrimSuffix(name, "/") + "/"
	}
	return name
}

func (j *copying) unpacks(downloaded bool) bool {
	if j.unpack != nil {
		return *j.unpack
	}
	return !downloaded
}

func (j *copying) identify(hash, output io.Writer) (settled bool, err error) {
	settled, j.matches = true, map[string][]source.Match{}
	for _, name := range j.SourcePaths {
		if isURL(name) {
			fmt.Fprintln(hash, j.checksum)
			settled = settled && j.checksum != ""
			continue
		}
		if j.supply, err = j.findSupply(j.from, output); err != nil {
			return false, err
		} else if j.supply.folder == nil {
			fmt.Fprintln(hash, "layers", j.supply.layers.ChainID())
			continue
		}
		listed := time.Now()
		matches, err := j.find(name)
		if err != nil {
			return false, err
		}
		settled = identifyAll(hash, matches, listed) && settled
	}
	return settled, nil
}

func (j *copying) read(hash, output io.Writer) error {
	for _, name := range j.SourcePaths {
		if isURL(name) {
			sum := j.checksum
			if sum == "" {
				var err error
				if sum, err = j.download(name, output); err != nil {
					return err
				}
			}
			fmt.Fprintln(hash, sum)
			continue
		}
		matches, err := j.find(name)
		if err == nil {
			err = j.readAll(hash, matches)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// find returns what a local source names.
func (j *copying) find(name string) (matches []source.Match, err error) {
	if matches, found := j.matches[name]; found {
		return matches, nil
	}
	if j.root == nil {
		var release func()
		if j.root, release, err = j.supply.open(j.Store); err != nil {
			return nil, err
		}
		j.closeLater = append(j.closeLater, release)
	}
	exclude, err := source.NewFilter(j.excludes)
	if err != nil {
		return nil, fmt.Errorf("--exclude: %w", err)
	}
	if j.parents {
		matches = make([]source.Match, 1)
		matches[0], err = j.root.FindWithParents(name, exclude)
	} else {
		matches, err = j.root.Find(name, exclude)
	}
	j.matches[name] = matches
	return matches, err
}

// makeFile returns a file that write has filled, as a source like any other.
func (j *copying) makeFile(name string, mode os.FileMode, write func(*os.File) error) (source.Match, error) {
	dir, err := j.Store.TempDir()
	if err != nil {
		return source.Match{}, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "file"), os.O_WRONLY|os.O_CREATE, mode)
	if err != nil {
		return source.Match{}, err
	}
	j.closeLater = append(j.closeLater, func() { os.Remove(file.Name()) })
	if err := cmp.Or(write(file), file.Close()); err != nil {
		return source.Match{}, err
	}
	root, err := source.OpenFolder(name, dir, nil)
	if err != nil {
		return source.Match{}, err
	}
	j.closeLater = append(j.closeLater, root.Close)
	match, err := root.FindOne("file")
	match.Name = name
	return match, err
}

func (j *copying) make(below layer.Stack, output io.Writer) (*imagestore.Layer, error) {
	var items []item
	for _, name := range j.SourcePaths {
		if !isURL(name) {
			for _, match := range j.matches[name] {
				items = append(items, item{match, j.unpacks(false)})
			}
			continue
		} else if _, err := j.download(name, output); err != nil {
			return nil, err
		}
		items = append(items, item{j.downloads[name], j.unpacks(true)})
	}
	for _, heredoc := range j.SourceContents {
		match, err := j.makeFile(path.Base(heredoc.Path), 0o644, func(file *os.File) error {
			_, err := file.WriteString(heredoc.Data)
			return err
		})
		if err != nil {
			return nil, err
		}
		items = append(items, item{Match: match})
	}
	seen := below
	if j.link {
		seen = nil
	}
	return j.writeLayer(below, seen, j.attributes, func(w *writing) error { return w.placeAll(items, j.destination()) })
}

func (j *copying) history() string {
	words := []string{j.verb}
	for _, name := range j.SourcePaths {
		words = append(words, redacted(name))
	}
	for _, heredoc := range j.SourceContents {
		words = append(words, "<<"+heredoc.Path)
	}
	return strings.Join(append(words, j.DestPath), " ")
}

func (j *copying) close() {
	for _, release := range j.closeLater {
		release()
	}
}
