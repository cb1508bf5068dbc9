// Command kern-ps lists boxes.
package main

import (
	"strings"

	"kern/kern-box/internal/format"
	"kern/kern-box/internal/verb"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "ps",
	Usage: "[flags]",
	About: "List the running boxes, newest first.",
	Examples: []string{
		"kern ps -a",
		"kern ps -q --filter label=app=shop",
		`kern ps --format 'table {{.Names}}\t{{.Status}}'`,
		`kern ps --json | jq '.[] | select(.health == "unhealthy") | .name'`,
	},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	all := flags.BoolP("all", "a", false, "include stopped boxes")
	last := flags.IntP("last", "n", 0, "list the `N` newest, running or stopped")
	latest := flags.BoolP("latest", "l", false, "the same as --last 1")
	quiet := flags.BoolP("quiet", "q", false, "print only ids")
	filterTexts := flags.StringArrayP("filter", "f", nil, "keep those that match `KEY=VALUE`, for "+strings.Join(filterKeys, ", "))
	template := flags.String("format", "", "print each through a Go `TEMPLATE`")
	asJSON := flags.Bool("json", false, "print a JSON array")
	whole := flags.Bool("no-trunc", false, "show whole commands")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return command.UsageError("to choose boxes, use --filter name=%s", flags.Arg(0))
	}
	if *quiet && *asJSON || *template != "" && (*quiet || *asJSON) {
		return command.UsageError("choose one of --quiet, --json and --format")
	}
	if *latest && *last <= 0 {
		*last = 1
	}
	keep, err := parseFilters(*filterTexts, *all || *last > 0)
	if err != nil {
		return err
	}
	boxes, err := verb.List()
	if err != nil {
		return err
	}
	var rows []row
	for _, box := range boxes {
		if keep(box) && (*last <= 0 || len(rows) < *last) {
			if rows = append(rows, newRow(box)); *template != "" {
				rows[len(rows)-1].addTemplateFields(box)
			}
		}
	}
	switch {
	case *asJSON:
		return format.JSON(rows, "")
	case *template != "" && *template != "table":
		return format.Template(*template, rows)
	}
	var table [][]string
	if !*quiet {
		table = append(table, []string{"ID", "NAME", "IMAGE", "COMMAND", "STATUS", "HEALTH", "PORTS"})
	}
	for _, r := range rows {
		if command := []rune(r.Command); len(command) > commandWidth && !*whole {
			r.Command = string(command[:commandWidth-1]) + "…"
		}
		if *quiet {
			table = append(table, []string{r.ID})
		} else {
			table = append(table, []string{r.ID, r.Name, r.Image, r.Command, r.Status, r.Health, r.Ports.String()})
		}
	}
	return format.Table(table)
}

const commandWidth = 24
