package load

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"
	"go.yaml.in/yaml/v4"

	"kern/kern-compose/internal/project"
)

// A scope is where the paths of include and extends are resolved. The loader reads those files whatever their size, and
// has no hook that knows their full paths, so they are visited first. Any other fault is left for the loader to report.
type scope struct {
	dir     string
	env     map[string]string
	visited map[[2]string]bool // files, each with a dir
}

func checkReferences(p *project.Project) error {
	s := scope{p.Dir, p.Env, map[[2]string]bool{}}
	for _, file := range p.Files {
		if err := s.check(file.Content); err != nil {
			return err
		}
	}
	return nil
}

func (s scope) check(content []byte) (err error) {
	if !bytes.Contains(content, []byte("include")) && !bytes.Contains(content, []byte("extends")) {
		return nil
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); err == nil; {
		var document struct {
			Include  []any
			Services map[string]struct{ Extends any }
		}
		if decoder.Decode(&document) != nil {
			break
		}
		for _, entry := range document.Include {
			err = cmp.Or(err, s.include(entry))
		}
		for _, service := range document.Services {
			extends, _ := service.Extends.(map[string]any)
			for _, path := range s.paths(extends["file"]) {
				err = cmp.Or(err, scope{filepath.Dir(path), s.env, s.visited}.visit(path))
			}
		}
	}
	return err
}

func (s scope) include(entry any) error {
	long, isLong := entry.(map[string]any)
	if isLong {
		entry = long["path"]
	}
	paths := s.paths(entry)
	if len(paths) == 0 {
		return nil
	}
	inner := scope{dir: append(s.paths(long["project_directory"]), filepath.Dir(paths[0]))[0], visited: s.visited}
	envFiles := s.paths(long["env_file"])
	if len(envFiles) == 0 {
		envFiles = []string{filepath.Join(inner.dir, ".env")}
	}
	for _, path := range envFiles {
		if err := project.CheckEnvFile(path); err != nil {
			return err
		}
	}
	inner.env = map[string]string{}
	if !slices.ContainsFunc(envFiles, isSpecial) {
		variables, _ := dotenv.GetEnvFromFile(s.env, envFiles)
		maps.Copy(inner.env, variables)
	}
	maps.Copy(inner.env, s.env)
	for _, path := range paths {
		if err := inner.visit(path); err != nil {
			return err
		}
	}
	return nil
}

func (s scope) visit(path string) error {
	if s.visited[[2]string{path, s.dir}] {
		return nil
	}
	s.visited[[2]string{path, s.dir}] = true
	if isSpecial(path) {
		return fmt.Errorf("%s is a pipe or a device; include and extends take a regular file", path)
	}
	file, err := project.Read(path)
	if errors.Is(err, project.ErrTooLarge) {
		return err
	}
	return s.check(file.Content)
}

// isSpecial is for a file that may have no end, or can be read only once.
func isSpecial(path string) bool {
	info, err := os.Stat(path)
	return err == nil && path != os.DevNull && !info.Mode().IsRegular() && !info.IsDir()
}

// paths takes one path or a list.
func (s scope) paths(value any) (paths []string) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		text, _ := item.(string)
		path, err := template.SubstituteWithOptions(text, func(name string) (string, bool) {
			value, set := s.env[name]
			return value, set
		}, template.WithoutLogging)
		if err != nil || path == "" {
			continue
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(s.dir, path)
		}
		paths = append(paths, path)
	}
	return paths
}
