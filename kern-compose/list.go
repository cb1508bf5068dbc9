package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"kern/kern-compose/internal/stack"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/sibling"
)

// A listing is the flags of ps and ls.
type listing struct {
	all, quiet, json bool
	format           string
}

func (l *listing) define(in *invocation, quiet string) {
	in.BoolVarP(&l.all, "all", "a", false, "include the stopped ones")
	in.BoolVarP(&l.quiet, "quiet", "q", false, quiet)
	in.BoolVar(&l.json, "json", false, "print a JSON array")
	in.StringVar(&l.format, "format", "table", "print a `FORMAT`: table or json")
}

func (l *listing) check(in *invocation) error {
	if l.json = l.json || l.format == "json"; l.format != "json" && l.format != "table" {
		return in.command.UsageError("--format takes table or json; 'kern ps --format' takes a template")
	}
	return nil
}

// printList prints the items as JSON, or as a table whose first row is its heading.
func printList[T any](l listing, items []T, table [][]string) error {
	var out bytes.Buffer
	if l.json {
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(append([]T{}, items...)) // of plain values
	} else {
		columns := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
		for _, row := range table {
			for i := range row {
				row[i] = cli.Printable(row[i])
			}
			fmt.Fprintln(columns, strings.Join(row, "\t"))
		}
		columns.Flush()
	}
	_, err := out.WriteTo(os.Stdout)
	return err
}

func printLines(lines []string) error {
	var out bytes.Buffer
	for _, line := range lines {
		fmt.Fprintln(&out, cli.Printable(line))
	}
	_, err := out.WriteTo(os.Stdout)
	return err
}

// A boxRow is one of kern ps --json, with its service.
type boxRow struct {
	ID       string            `json:"id"`
	Name     string            `json:"name"`
	Service  string            `json:"service"`
	Image    string            `json:"image"`
	Command  string            `json:"command"`
	Created  time.Time         `json:"created"`
	State    string            `json:"state"`
	Status   string            `json:"status"`
	Health   string            `json:"health"`
	ExitCode *int              `json:"exit_code"`
	Ports    []boxspec.Port    `json:"ports"`
	Labels   map[string]string `json:"labels"`
}

func ps(in *invocation) error {
	var l listing
	l.define(in, "print only ids")
	services := in.Bool("services", false, "print only the names of their services")
	states := in.StringArray("status", nil, "list those whose state is `STATE`, such as running or exited")
	err := in.parse("[flags] [SERVICE...]", "List the stack's running boxes.", "kern compose ps -a", "kern compose ps --json web | jq '.[].ports'")
	if err = cmp.Or(err, in.exclusive("quiet json format services"), l.check(in)); err != nil {
		return err
	}
	s, err := in.open()
	if err != nil {
		return err
	}
	members, err := choose(s, s.Members(), in.Args())
	if err != nil {
		return err
	}
	args := []string{"--json", "--filter=label=" + stack.ProjectLabel + "=" + s.Name, fmt.Sprint("--all=", l.all)}
	for _, state := range *states {
		args = append(args, "--filter=status="+state)
	}
	var listed, rows []boxRow
	if output, err := sibling.Run("kern-ps", args...); err != nil {
		return err
	} else if err := json.Unmarshal(output, &listed); err != nil {
		return fmt.Errorf("kern-ps: %w", err)
	}
	var ids, names []string
	table := [][]string{{"NAME", "SERVICE", "IMAGE", "STATUS", "HEALTH", "PORTS"}}
	for _, member := range members {
		if i := slices.IndexFunc(listed, func(row boxRow) bool { return row.ID == member.Spec.ID }); i >= 0 {
			row := listed[i]
			row.Service = member.Service()
			rows, ids, names = append(rows, row), append(ids, row.ID), append(names, row.Service)
			table = append(table, []string{row.Name, row.Service, row.Image, row.Status, row.Health, stack.FormatPorts(row.Ports)})
		}
	}
	if l.quiet {
		return printLines(ids)
	} else if *services {
		return printLines(slices.Compact(names))
	}
	return printList(l, rows, table)
}

type stackRow struct {
	Name    string   `json:"name"`
	Running int      `json:"running"`
	Exited  int      `json:"exited"`
	Files   []string `json:"files"`
}

func list(in *invocation) error {
	var l listing
	l.define(in, "print only names")
	err := in.parse("[flags]", "List the stacks that have a running box.", "kern compose ls", "kern compose ls -a --json")
	if err = cmp.Or(err, in.exclusive("quiet json format"), l.check(in), in.noArguments()); err != nil {
		return err
	}
	store, err := boxstore.Open()
	if err != nil {
		return err
	}
	boxes, damage := store.List()
	cli.Report(damage)
	stacks := map[string]stackRow{}
	for _, box := range boxes {
		member := stack.Member{Box: box}
		row := stacks[member.Stack()]
		if row.Name = member.Stack(); box.Status.Alive() {
			row.Running++
		} else {
			row.Exited++
		}
		for file := range strings.SplitSeq(member.Files(), ",") {
			if !slices.Contains(row.Files, file) {
				row.Files = append(row.Files, file)
			}
		}
		stacks[row.Name] = row
	}
	var rows []stackRow
	var names []string
	table := [][]string{{"NAME", "RUNNING", "EXITED", "FILES"}}
	for _, name := range slices.Sorted(maps.Keys(stacks)) {
		if row := stacks[name]; name != "" && (l.all || row.Running > 0) {
			rows, names = append(rows, row), append(names, name)
			table = append(table, []string{name, fmt.Sprint(row.Running), fmt.Sprint(row.Exited), strings.Join(row.Files, ", ")})
		}
	}
	if l.quiet {
		return printLines(names)
	}
	return printList(l, rows, table)
}
