package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"text/tabwriter"

	"kern/kern-doctor/internal/config"
	"kern/lib/cli"
)

var listCommand = cli.Command{
	Verb:     "config list",
	Usage:    "[flags]",
	About:    "List the pools and profiles, in the order of the file.",
	Examples: []string{"kern config list", "kern config list --json | jq -r '.[].token'"},
}

type row struct {
	Token    string         `json:"token"`
	Kind     string         `json:"kind"`
	Name     string         `json:"name"`
	Backend  string         `json:"backend,omitempty"`
	Line     int            `json:"line"`
	Settings map[string]any `json:"settings"`

	summary []string
}

func list(args []string) error {
	flags := listCommand.Flags()
	asJSON := flags.Bool("json", false, "print a JSON array")
	path, chosen, err := parse(listCommand, flags, args)
	if err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return listCommand.UsageError("unexpected argument %q", flags.Arg(0))
	}
	file, err := config.Load(path)
	if errors.Is(err, fs.ErrNotExist) && !chosen {
		cli.Notice("there is no %s yet; 'kern config setup' writes a starter", path)
		file, err = &config.File{}, nil
	}
	if err != nil {
		return err
	}
	rows := []row{}
	for _, entry := range file.Entries {
		rows = append(rows, describe(entry))
	}
	if *asJSON {
		return json.NewEncoder(os.Stdout).Encode(rows)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tBACKEND\tSETTINGS")
	for _, r := range rows {
		fmt.Fprintf(table, "%s\t%s\t%s\n", r.Token, cmp.Or(r.Backend, "(pool)"), cmp.Or(cli.Printable(strings.Join(r.summary, " ")), "-"))
	}
	return table.Flush()
}

func describe(e *config.Entry) row {
	r := row{Token: e.Token(), Kind: e.Kind.Name, Name: e.Name(), Backend: cmp.Or(e.Text("backend"), e.Kind.Builtin), Line: e.Line, Settings: map[string]any{}}
	for _, key := range e.Kind.Keys[1:] {
		items := e.Values[key.Name].Items
		if len(items) == 0 || key.Name == "backend" {
			continue
		}
		var value any = items[0]
		if key.List {
			value = items
		}
		r.Settings[strings.ReplaceAll(key.Name, "-", "_")] = value
		r.summary = append(r.summary, key.Name+"="+strings.Join(items, ","))
	}
	return r
}
