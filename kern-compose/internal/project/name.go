package project

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/compose-spec/compose-go/v2/template"
	"go.yaml.in/yaml/v4"
)

// maxName leaves room for a volume's own name after it.
const maxName = 128

func (p *Project) chooseName(flag string) error {
	if p.Name = cmp.Or(flag, p.Env["COMPOSE_PROJECT_NAME"]); p.Name != "" {
		if p.Name != normalize(p.Name) {
			return badName(p.Name)
		}
		return nil
	} else if len(p.Files) == 0 {
		return ErrNoFile
	}
	for _, file := range p.Files {
		name, err := file.name()
		if err != nil {
			return fmt.Errorf("%s: %w%s", file.Path, err, file.invisibleCause())
		}
		p.Name = cmp.Or(name, p.Name)
	}
	name, err := template.Substitute(p.Name, func(variable string) (string, bool) {
		value, set := p.Env[variable]
		return value, set
	})
	// Docker Compose drops what a name cannot have, and the stacks that it has named must keep their names here.
	if kept := normalize(name); err == nil && name != "" && (kept == "" || p.Files[0].IsTOML() && kept != strings.ToLower(name)) {
		return badName(name)
	}
	p.NamedAfterDir = name == ""
	if p.Name = cmp.Or(normalize(name), normalize(filepath.Base(p.Dir))); err == nil && p.Name == "" {
		return fmt.Errorf("the folder %s has no letter or digit to name the stack after; give a name with -p", p.Dir)
	}
	return err
}

func badName(name string) error {
	return fmt.Errorf("%.80q cannot name a stack; use up to %d letters from a to z, digits, - and _, starting with a letter or digit", name, maxName)
}

// invisibleCause adds to a parser's error what an editor does not show.
func (f File) invisibleCause() string {
	number := 0
	for line := range bytes.Lines(f.Content) {
		if number++; bytes.ContainsRune(line, '\u00a0') {
			return fmt.Sprintf("; line %d has a no-break space, so type a plain one there", number)
		} else if !f.IsTOML() && bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte{'\t'}) {
			return fmt.Sprintf("; line %d is indented with a tab, and YAML takes only spaces", number)
		}
	}
	return ""
}

func (f File) name() (string, error) {
	var top struct{ Name string }
	if f.IsTOML() {
		_, err := toml.Decode(string(f.Content), &top)
		return top.Name, err
	}
	for documents := yaml.NewDecoder(bytes.NewReader(f.Content)); ; {
		if err := documents.Decode(&top); errors.Is(err, io.EOF) {
			return top.Name, nil
		} else if err != nil {
			return "", errors.New(strings.Join(strings.Fields(err.Error()), " "))
		}
	}
}

func normalize(name string) string {
	name = strings.TrimLeft(strings.Map(func(r rune) rune {
		if strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789_-", r) {
			return r
		}
		return -1
	}, strings.ToLower(name)), "_-")
	return name[:min(len(name), maxName)]
}
