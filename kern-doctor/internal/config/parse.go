package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// maxProblems bounds the output, and the search for suggestions.
const maxProblems = 50

func parse(path, text string) *File {
	f := &File{Path: path, text: text, byToken: map[string]*Entry{}}
	if len(text) > maxSize {
		f.report(1+strings.Count(text[:maxSize], "\n"), "the file passes its limit of %d KiB here; keep some profiles in another one, for --config", maxSize>>10)
		return f
	}
	statements, tooDeep := split(text)
	if tooDeep != 0 {
		f.report(tooDeep, "more than %d levels of brackets or dots; no key takes more than a plain list", maxNesting)
		return f
	}
	if _, err := toml.Decode(text, new(map[string]any)); err != nil {
		f.reportSyntax(err)
		return f
	}
	f.readEntries(statements)
	for _, e := range f.Entries {
		f.index(e)
	}
	for _, e := range f.Entries {
		if len(f.Problems) < maxProblems {
			f.checkBackend(e)
		}
	}
	sortByLine(f.Problems)
	f.Problems = f.Problems[:min(len(f.Problems), maxProblems)]
	return f
}

func (f *File) reportSyntax(err error) {
	syntax, ok := errors.AsType[toml.ParseError](err)
	if !ok {
		syntax.Message = err.Error()
	}
	fix := `write key = "text", key = 1.5 or key = ["a", "b"] under a header such as [[vcpu]]`
	switch {
	case strings.Contains(syntax.Message, "UTF-"):
		fix = "save the file as UTF-8"
	case strings.Contains(syntax.Message, "0x0d"):
		fix = "save the file with LF or CRLF line ends"
	case strings.Contains(syntax.Message, `\u00a0`):
		fix = "replace the no-break space with a plain one"
	case strings.Contains(syntax.Message, "'`'"):
		fix = "remove the backticks, which belong to Markdown"
	case strings.Contains(syntax.Message, "already"):
		fix = "set a key once, and start each entry with a header such as [[vcpu]]"
	}
	f.report(max(syntax.Position.Line, 1), "not TOML: %.200s; %s", syntax.Message, fix)
}

// readEntries decodes each statement alone, so that every value has its line.
func (f *File) readEntries(statements []statement) {
	var entry *Entry
	inTable := false
	for _, s := range statements {
		source := f.text[s.start:s.end]
		var decoded map[string]any
		meta, err := toml.Decode(source, &decoded)
		if err != nil || len(meta.Keys()) == 0 {
			f.report(s.line, "cannot read this line; write one key = value on it")
			continue
		}
		name := meta.Keys()[0]
		switch {
		case strings.HasPrefix(strings.TrimSpace(source), "["):
			entry, inTable = f.startEntry(s.line, name, meta.Type(name...)), true
		case !inTable:
			f.report(s.line, "%.80q is outside any table; start each entry with a header such as [[vcpu]]", name[0])
		case entry != nil:
			f.set(entry, s.line, name[0], decoded[name[0]])
		}
		if entry != nil {
			entry.statements = append(entry.statements, s)
		}
	}
}

func (f *File) startEntry(line int, name toml.Key, tomlType string) *Entry {
	kind, err := findKind(name[0])
	if err != nil {
		f.report(line, "unknown table %.80q; %v", name[0], err)
		return nil
	}
	if len(name) > 1 || tomlType != "ArrayHash" {
		f.report(line, "write this header as [[%s]], with %s = \"...\" below it", kind.Name, kind.Keys[0].Name)
	}
	if len(name) > 1 {
		return nil
	}
	entry := &Entry{Kind: kind, Line: line, Values: map[string]Value{}}
	f.Entries = append(f.Entries, entry)
	return entry
}

// set gives a key with a bad value no items, so that it is reported once.
func (f *File) set(e *Entry, line int, name string, decoded any) {
	key, err := e.Kind.findKey(name)
	if err != nil {
		f.report(line, "%v", err)
		return
	}
	if earlier, twice := e.Values[name]; twice {
		f.report(line, "%s is already set on line %d; keep one", name, earlier.Line)
		return
	}
	items, err := key.read(decoded)
	if err != nil {
		f.report(line, "%v", err)
	}
	e.Values[name] = Value{items, line}
}

func (k Key) read(decoded any) (items []string, err error) {
	values, isList := decoded.([]any)
	if !isList || !k.List {
		values = []any{decoded}
	}
	for _, value := range values {
		text, isText := value.(string)
		switch number := value.(type) {
		case int64:
			text = strconv.FormatInt(number, 10)
		case float64:
			text = strconv.FormatFloat(number, 'f', -1, 64)
		}
		if !isText && (text == "" || !k.numeric) {
			return nil, fmt.Errorf("%s has the wrong type; give %s", k.Name, k.describeType())
		}
		if err := k.check(text); err != nil && k.Name == "name" {
			return nil, err // it quotes the name itself
		} else if err != nil {
			return nil, fmt.Errorf("%s %.80q: %w", k.Name, text, err)
		}
		if number, err := strconv.ParseFloat(text, 64); err == nil && k.numeric {
			text = strconv.FormatFloat(number, 'f', -1, 64) // "8.0" is 8.0
		}
		items = append(items, text)
	}
	return items, nil
}

func (k Key) describeType() string {
	switch {
	case k.List && k.numeric:
		return "a list of numbers"
	case k.List:
		return `a list of paths in quotes, such as ["/dev/i2c-1"]`
	case k.numeric:
		return "one number, or one string in quotes"
	}
	return "one string in quotes"
}
