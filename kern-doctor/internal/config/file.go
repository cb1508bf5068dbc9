// Package config reads, checks and edits kern.toml, the file of pools and profiles.
package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"
)

// maxSize is the size of the largest file that kern reads.
const maxSize = 256 << 10

// A File is a parsed kern.toml. Its entries are sound only if it has no problems.
type File struct {
	Path     string
	Entries  []*Entry
	Problems []Problem // in the order of their lines

	text    string
	byToken map[string]*Entry
}

// An Entry is one pool or profile.
type Entry struct {
	Kind   *Kind
	Line   int
	Values map[string]Value

	statements []statement
}

// A Value is what a key is set to. Numbers are held as text, as a flag would give them.
type Value struct {
	Items []string // exactly one, unless the key takes a list
	Line  int
}

// A Problem is something wrong at a line of the file.
type Problem struct {
	Path    string `json:"-"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

func (p Problem) Error() string { return fmt.Sprintf("%s:%d: %s", p.Path, p.Line, p.Message) }

// Flag adds --config, whose value is for Locate.
func Flag(flags *pflag.FlagSet) *string {
	return flags.String("config", "", "use `FILE` (default $KERN_CONFIG, or ~/.config/kern/kern.toml)")
}

// Locate returns the file to use, and whether the user chose it. given may be empty.
func Locate(given string) (path string, chosen bool, err error) {
	for _, path := range []string{given, os.Getenv("KERN_CONFIG")} {
		if path != "" {
			return path, true, nil
		}
	}
	// The XDG specification says to disregard a relative path.
	if dir := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "kern/kern.toml"), false, nil
	}
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, ".config/kern/kern.toml"), false, nil
	}
	return "", false, errors.New("no place for kern.toml: HOME is not set; set it, or KERN_CONFIG")
}

// Read parses a file. What is wrong with its content is in Problems, not in the error.
func Read(path string) (*File, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w; correct the path, or write a starter with 'kern config setup'", path, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, err
	}
	return parse(path, string(text)), nil
}

// Load reads a file that must have no problems.
func Load(path string) (*File, error) {
	f, err := Read(path)
	if err != nil {
		return nil, err
	}
	return f, f.firstProblem()
}

func (f *File) firstProblem() error {
	switch len(f.Problems) {
	case 0:
		return nil
	case 1:
		return f.Problems[0]
	}
	return fmt.Errorf("%w ('kern validate' shows %d more)", f.Problems[0], len(f.Problems)-1)
}

func (f *File) problem(line int, format string, args ...any) Problem {
	return Problem{f.Path, line, fmt.Sprintf(format, args...)}
}

func (f *File) report(line int, format string, args ...any) {
	f.Problems = append(f.Problems, f.problem(line, format, args...))
}

// find returns the entry for a token, or an error with a suggestion.
func (f *File) find(token string) (*Entry, error) {
	if e := f.byToken[token]; e != nil {
		return e, nil
	}
	var tokens []string
	for _, e := range f.Entries {
		tokens = append(tokens, e.Token())
	}
	if near, ok := nearest(token, tokens); ok {
		return nil, fmt.Errorf("%s has no %.80s; did you mean %s?", f.Path, token, near)
	}
	return nil, fmt.Errorf("%s has no %.80s; 'kern config list' shows what it has, and 'kern config add' adds to it", f.Path, token)
}

// pool returns the pool that a profile's backend names, or nil.
func (f *File) pool(e *Entry) *Entry {
	if e.Kind.IsPool() {
		return nil
	}
	backend := e.Text("backend")
	if pool := f.byToken[poolToken(e.Kind.Pool, backend)]; pool != nil && pool.Name() == backend {
		return pool
	}
	return nil
}

// Text is the value of a key that takes one, or "" where the key or the entry is missing.
func (e *Entry) Text(key string) string {
	if e == nil || len(e.Values[key].Items) == 0 {
		return ""
	}
	return e.Values[key].Items[0]
}

// Name is a profile's name or a pool's id.
func (e *Entry) Name() string { return e.Text(e.Kind.Keys[0].Name) }

// Token is how the command line names the entry, such as vcpu:heavy or cpu:0.
func (e *Entry) Token() string {
	if e.Kind.IsPool() {
		return poolToken(e.Kind.Name, e.Name())
	}
	return e.Kind.Name + ":" + e.Name()
}

func sortByLine(problems []Problem) {
	slices.SortStableFunc(problems, func(a, b Problem) int { return a.Line - b.Line })
}
