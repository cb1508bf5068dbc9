package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// Add appends a pool or profile to the file, which it creates if need be.
// It returns what this host lacks for the new entry.
func Add(path, token string, values map[string][]string) (missing []Problem, err error) {
	table, err := format(token, values)
	if err != nil {
		return nil, err
	}
	err = update(path, func(f *File, _ bool) (string, error) {
		if err := f.firstProblem(); err != nil {
			return "", err
		}
		text := strings.TrimPrefix(f.text, byteOrderMark)
		if text != "" {
			table = "\n" + table
		}
		if text != "" && !strings.HasSuffix(text, "\n") {
			table = "\n" + table
		}
		edited := parse(path, f.text+strings.ReplaceAll(table, "\n", f.newline()))
		problems := edited.Problems
		if len(problems) == 0 {
			problems, missing = edited.CheckHost(edited.byToken[token])
		}
		if len(problems) > 0 {
			return "", fmt.Errorf("cannot add %s to %s: %s", token, path, problems[0].Message)
		}
		return edited.text, nil
	})
	return missing, err
}

// format writes an entry as TOML.
func format(token string, values map[string][]string) (string, error) {
	kind, name, err := splitToken(token)
	if err != nil {
		return "", err
	}
	if kind.IsPool() {
		name = token
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if _, err := kind.findKey(key); err != nil {
			return "", err
		}
	}
	table := "[[" + kind.Name + "]]\n"
	for i, key := range kind.Keys {
		items := values[key.Name]
		if i == 0 {
			items = []string{name}
		}
		if len(items) == 0 && key.required {
			return "", fmt.Errorf("%s needs --%s", token, key.Name)
		}
		if len(items) > 0 {
			line, err := key.format(items)
			if err != nil {
				return "", err
			}
			table += line
		}
	}
	return table, nil
}

func (k Key) format(items []string) (string, error) {
	var list []any
	for _, item := range items {
		if _, err := k.read(item); err != nil {
			return "", err
		}
		var value any = item
		if whole, err := strconv.ParseInt(item, 10, 64); err == nil && k.numeric {
			value = whole
		} else if fraction, err := strconv.ParseFloat(item, 64); err == nil && k.numeric {
			value = fraction
		}
		list = append(list, value)
	}
	value := list[len(list)-1]
	if k.List {
		value = list
	}
	line, err := toml.Marshal(map[string]any{k.Name: value})
	return string(line), err
}

// Remove takes all the entries out of the file, or none. Their comments stay.
// The file may have problems, so long as the removal ends them.
func Remove(path string, tokens []string) error {
	return update(path, func(f *File, exists bool) (string, error) {
		if !exists {
			return "", fmt.Errorf("%s does not exist, so there is nothing to remove", path)
		}
		var doomed []*Entry
		for _, token := range tokens {
			_, _, malformed := splitToken(token)
			e, err := f.find(token)
			if err != nil {
				return "", cmp.Or(malformed, f.firstProblem(), err)
			}
			doomed = append(doomed, e)
		}
		text := f.text
		for _, e := range slices.Backward(f.Entries) {
			if slices.Contains(doomed, e) {
				text = e.cut(text, f.newline())
			} else if pool := f.pool(e); slices.Contains(doomed, pool) {
				return "", f.problem(e.Values["backend"].Line, "%s uses pool %s; remove both, or change its backend", e.Token(), pool.Name())
			}
		}
		if edited := parse(path, text); len(edited.Problems) > 0 {
			// The lines of the file as it stays are the ones to show.
			same := func(p Problem) bool { return p.Message == edited.Problems[0].Message }
			if at := slices.IndexFunc(f.Problems, same); at >= 0 {
				return "", f.Problems[at]
			}
			return "", cmp.Or(f.firstProblem(), edited.firstProblem())
		}
		return text, nil
	})
}

// cut replaces the entry's statements with their comments. The text before the entry must be as it was parsed.
func (e *Entry) cut(text, newline string) string {
	for _, s := range slices.Backward(e.statements) {
		comments := ""
		for _, comment := range s.comments {
			comments += comment + newline
		}
		text = text[:s.start] + comments + text[s.end:]
	}
	// The blank line that set the entry apart goes with it.
	before, after := text[:e.statements[0].start], text[e.statements[0].start:]
	if strings.HasSuffix(before, newline+newline) && (after == "" || strings.HasPrefix(after, newline)) {
		return strings.TrimSuffix(before, newline) + after
	}
	return text
}

func (f *File) newline() string {
	if strings.Contains(f.text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}
