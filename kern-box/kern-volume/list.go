package main

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"kern/kern-box/internal/flagtype"
	"kern/kern-box/internal/format"
	"kern/kern-box/internal/verb"
	"kern/lib/cli"
	"kern/lib/state"
	"kern/lib/volume"
)

// A row is a volume, with the boxes that have it.
type row struct {
	volume.Volume
	Mountpoint string   `json:"mountpoint"`
	Boxes      []string `json:"boxes"`
}

func describe(dir state.Dir, volumes []volume.Volume) []row {
	users, damage := volume.Users(dir)
	if damage != nil {
		cli.Notice("%v", damage)
	}
	var rows []row
	for _, v := range volumes {
		if v.Labels == nil {
			v.Labels = map[string]string{}
		}
		rows = append(rows, row{v, dir.Path(volume.Dir, v.Name, volume.DataDir), append([]string{}, users[v.Name]...)})
	}
	return rows
}

func list(dir state.Dir, args []string) error {
	flags := command.Flags()
	quiet := flags.BoolP("quiet", "q", false, "print only names")
	asJSON := flags.Bool("json", false, "print a JSON array")
	template := flags.String("format", "", "print each through a Go `TEMPLATE`")
	filterTexts := flags.StringArrayP("filter", "f", nil, "keep those that match `KEY=VALUE`, for name, label or dangling")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() > 0 || *quiet && *asJSON || *template != "" && (*quiet || *asJSON) {
		return command.UsageError("ls takes no names, and one of --quiet, --json and --format")
	}
	filters, err := flagtype.ParseFilters(*filterTexts, "name", "label", "dangling")
	if err = cmp.Or(err, filters.Only("dangling", "true", "false", "1", "0")); err != nil {
		return err
	}
	volumes, err := volume.List(dir)
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(describe(dir, volumes), func(r row) bool {
		return !filters.Match(r.Labels, func(key, value string) bool {
			dangling, _ := strconv.ParseBool(value)
			return key == "name" && strings.Contains(r.Name, value) || key == "dangling" && dangling == (len(r.Boxes) == 0)
		})
	})
	switch {
	case *asJSON:
		return format.JSON(rows, "")
	case *quiet:
		return format.Template("{{.Name}}", rows)
	case *template != "" && *template != "table":
		return format.Template(*template, rows)
	}
	table := [][]string{{"NAME", "CREATED", "BOXES"}}
	for _, r := range rows {
		table = append(table, []string{r.Name, units.HumanDuration(time.Since(r.Created)) + " ago", strings.Join(r.Boxes, ", ")})
	}
	return format.Table(table)
}

func inspect(dir state.Dir, args []string) error {
	flags := command.Flags()
	template := flags.StringP("format", "f", "", "print each through a Go `TEMPLATE`")
	compact := flags.Bool("json", false, "print the array on one line")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() == 0 {
		return command.UsageError("name at least one volume")
	}
	var failures verb.Failures
	var volumes []volume.Volume
	for _, name := range flags.Args() {
		if v, err := volume.Find(dir, name); !failures.Add(err) {
			volumes = append(volumes, v)
		}
	}
	return cmp.Or(format.Records(describe(dir, volumes), *template, *compact), failures.Err)
}
