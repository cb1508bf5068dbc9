// Package format prints lists as tables, as JSON, or through a user's template.
package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"text/tabwriter"
	"text/template"

	"kern/lib/cli"
)

// Table prints rows, the first of which is the heading, in aligned columns.
func Table(rows [][]string) error {
	var out bytes.Buffer
	table := newTable(&out)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cli.Printable(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	table.Flush()
	_, err := out.WriteTo(os.Stdout)
	return err
}

func newTable(out *bytes.Buffer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 3, ' ', 0) }

// JSON prints items as an array.
func JSON[T any](items []T, indent string) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(append([]T{}, items...))
}

// Records prints items as inspect does: through the template if there is one, or else as JSON.
func Records[T any](items []T, template string, compact bool) error {
	switch {
	case template != "" && compact:
		return errors.New("choose either --json or --format")
	case template != "":
		return Template(template, items)
	case compact:
		return JSON(items, "")
	}
	return JSON(items, "  ")
}

// Template prints each item through a Go template, as Docker's --format does.
// "json" is one object a line, and "table " in front aligns the columns under a heading.
func Template[T any](text string, items []T) error {
	if text == "json" {
		text = "{{json .}}"
	}
	text, asTable := strings.CutPrefix(text, "table ")
	text = strings.NewReplacer(`\t`, "\t", `\n`, "\n").Replace(text)
	parsed, err := template.New("").Option("missingkey=zero").Funcs(template.FuncMap{
		"join": strings.Join, "upper": strings.ToUpper, "lower": strings.ToLower, "split": strings.Split,
		"json": func(value any) (string, error) {
			var encoded strings.Builder
			encoder := json.NewEncoder(&encoded)
			encoder.SetEscapeHTML(false)
			err := encoder.Encode(value)
			return strings.TrimSuffix(encoded.String(), "\n"), err
		},
	}).Parse(text + "\n")
	var out bytes.Buffer
	if err == nil && asTable {
		headings := heading{}
		for _, name := range fieldNames[T]() {
			headings[name] = strings.ToUpper(name)
		}
		if parsed.Execute(&out, headings) != nil { // it does more than name fields
			out.Reset()
		}
	}
	for i := 0; err == nil && i < len(items); i++ {
		err = parsed.Execute(&out, &items[i])
	}
	if err != nil && strings.Contains(err.Error(), "can't evaluate field") {
		return fmt.Errorf("--format: %w; the outermost fields are %s", err, strings.Join(fieldNames[T](), ", "))
	} else if err != nil {
		return fmt.Errorf("--format: %w", err)
	}
	// Labels and commands come from images; only the template's own tabs and line ends may act on a terminal.
	var safe bytes.Buffer
	table := newTable(&safe)
	for line := range strings.Lines(out.String()) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			cells[i] = cli.Printable(cell)
		}
		if line = strings.Join(cells, "\t"); asTable {
			fmt.Fprintln(table, line)
		} else {
			fmt.Fprintln(&safe, line)
		}
	}
	table.Flush()
	_, err = safe.WriteTo(os.Stdout)
	return err
}

// A heading stands in for an item in the first line of a table.
type heading map[string]string

// Label heads a column such as {{.Label "tier"}}.
func (heading) Label(key string) string { return strings.ToUpper(key) }

func fieldNames[T any]() (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if field.IsExported() && !field.Anonymous {
			names = append(names, field.Name)
		}
	}
	return names
}
