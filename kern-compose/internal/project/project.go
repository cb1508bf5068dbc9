// Package project finds a stack's files, variables and name. That is all that most verbs need, and takes a
// fraction of the time of loading the files, so it leaves out compose-go's loader.
package project

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"kern/lib/cli"
)

// Options are the flags that choose a stack.
type Options struct {
	Files, EnvFiles, Profiles []string
	Name, Dir                 string
}

// A Project is a stack's files, not yet loaded.
type Project struct {
	Name, Dir string
	Files     []File // none if the stack was chosen by its name alone
	EnvFiles  []string
	Env       map[string]string
	Profiles  []string

	NamedAfterDir bool // nobody has chosen its name
}

// A File is one compose file. Its path is absolute, or Stdin.
type File struct {
	Path    string
	Content []byte
}

// Stdin is the path that stands for it.
const Stdin = "-"

// IsTOML reports whether the file is in kern's own format.
func (f File) IsTOML() bool { return strings.EqualFold(filepath.Ext(f.Path), ".toml") }

// MaxFileSize is some ten times that of the largest stacks.
const MaxFileSize = 1 << 20

// ErrTooLarge is the error for more.
var ErrTooLarge = errors.New("over the limit of 1 MiB")

// The names that are looked for, in order.
var (
	defaultNames  = []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml", "kern-compose.toml"}
	overrideNames = []string{"compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml"}
)

// ErrNoFile is the error for needing the files of a stack that has none.
var ErrNoFile = errors.New("there is no compose.yaml, docker-compose.yml or kern-compose.toml here or in a folder above; name a file with -f")

// Find follows Docker Compose's rules.
func Find(o Options) (*Project, error) {
	p := &Project{Env: map[string]string{}, EnvFiles: o.EnvFiles}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		p.Env[name] = value
	}
	if len(p.EnvFiles) == 0 {
		p.EnvFiles = p.list("COMPOSE_ENV_FILES", ",")
	}
	// The variables may name the files, and the files' folder may have more variables.
	paths := o.Files
	if err := p.enter(o.Dir, paths); err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		if paths = p.list("COMPOSE_FILE", cmp.Or(p.Env["COMPOSE_PATH_SEPARATOR"], ":")); len(paths) == 0 {
			paths = discover(p.Dir)
		}
		if err := p.enter(o.Dir, paths); err != nil {
			return nil, err
		}
	}
	for _, path := range paths {
		file, err := Read(path)
		if err != nil {
			return nil, err
		}
		p.Files = append(p.Files, file)
	}
	if p.Profiles = o.Profiles; len(p.Profiles) == 0 {
		p.Profiles = p.list("COMPOSE_PROFILES", ",")
	}
	return p, p.chooseName(o.Name)
}

func (p *Project) list(variable, separator string) (items []string) {
	for item := range strings.SplitSeq(p.Env[variable], separator) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// enter settles the project's folder, and adds the variables of its .env or of --env-file to those that are set.
func (p *Project) enter(dir string, paths []string) error {
	if first := slices.IndexFunc(paths, func(path string) bool { return path != Stdin }); dir == "" && first >= 0 {
		dir = filepath.Dir(paths[first])
	}
	dir, err := filepath.Abs(dir)
	if err != nil || dir == p.Dir {
		return err
	}
	p.Dir = dir
	envFiles := p.EnvFiles
	if disabled, _ := strconv.ParseBool(p.Env["COMPOSE_DISABLE_ENV_FILE"]); len(envFiles) == 0 && !disabled {
		if info, err := os.Stat(filepath.Join(dir, ".env")); err == nil && !info.IsDir() { // a folder of that name is often Python's
			envFiles = []string{filepath.Join(dir, ".env")}
		}
	}
	for _, path := range envFiles {
		if err := CheckEnvFile(path); err != nil {
			return err
		}
	}
	variables, err := dotenv.GetEnvFromFile(p.Env, envFiles)
	for name, value := range variables {
		if !utf8.ValidString(value) {
			return fmt.Errorf("%s: the value of %s is not UTF-8; save the file as that", strings.Join(envFiles, ", "), name)
		} else if _, set := p.Env[name]; !set {
			p.Env[name] = value
		}
	}
	return err
}

// CheckEnvFile refuses a file of variables that is too large to be one, or whose lines would run together.
func CheckEnvFile(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a pipe can be read only once
		return nil
	}
	file, err := Read(path)
	if text := string(file.Content); strings.Contains(text, "\x00") || strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
		return fmt.Errorf("%s is not UTF-8 text with LF or CRLF line ends; save the file as that", path)
	}
	return err
}

func discover(dir string) []string {
	for ; ; dir = filepath.Dir(dir) {
		if found := first(dir, defaultNames); len(found) > 0 && (File{Path: found[0]}).IsTOML() {
			return found
		} else if len(found) > 0 {
			return append(found, first(dir, overrideNames)...)
		} else if dir == "/" {
			return nil
		}
	}
}

// first returns the path of the first of the names that exists, if any.
func first(dir string, names []string) (found []string) {
	for _, name := range names {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); err == nil && found == nil {
			found = []string{path}
		} else if err == nil {
			cli.Notice("using %s and not %s, which is beside it; choose with -f", found[0], name)
		}
	}
	return found
}

// Read reads a file of up to MaxFileSize.
func Read(path string) (file File, err error) {
	source := os.Stdin
	if file.Path = path; path != Stdin {
		if file.Path, err = filepath.Abs(path); err == nil {
			source, err = os.Open(path)
		}
		if err != nil {
			return file, err
		}
		defer source.Close()
	}
	if file.Content, err = io.ReadAll(io.LimitReader(source, MaxFileSize+1)); len(file.Content) > MaxFileSize {
		return file, fmt.Errorf("%s is %w", path, ErrTooLarge)
	}
	return file, err
}

// Paths are those of the files.
func (p *Project) Paths() (paths []string) {
	for _, file := range p.Files {
		paths = append(paths, file.Path)
	}
	return paths
}
