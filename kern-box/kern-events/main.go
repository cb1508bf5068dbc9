// Command kern-events prints what happens to boxes.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"kern/kern-box/internal/flagtype"
	"kern/kern-box/internal/format"
	"kern/lib/boxevent"
	"kern/lib/cli"
	"kern/lib/state"
	"kern/lib/watch"
)

var command = cli.Command{
	Verb:  "events",
	Usage: "[flags]",
	About: `Print what happens to boxes, from now on or from --since, until you interrupt it or
until --until. The events are ` + strings.Join(boxevent.Actions, ", ") + ".",
	Examples: []string{"kern events", "kern events --since 1h --until 0s --filter event=die", "kern events --json --filter name=db"},
}

var filterKeys = []string{"event", "name", "id", "container", "image", "label"}

func main() { cli.Main(run) }

func run(args []string) error {
	var since, until cli.Moment
	flags := command.Flags()
	flags.Var(&since, "since", "start at `TIME`, such as 10m or 2027-01-02T15:04:05")
	flags.Var(&until, "until", "end at `TIME`; 0s is now")
	filterTexts := flags.StringArrayP("filter", "f", nil, "keep those that match `KEY=VALUE`, for "+strings.Join(filterKeys, ", "))
	template := flags.String("format", "", "print each through a Go `TEMPLATE`")
	asJSON := flags.Bool("json", false, "print one JSON object a line")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() > 0 {
		return command.UsageError("to choose a box, use --filter name=%s", flags.Arg(0))
	} else if *asJSON && *template != "" {
		return command.UsageError("choose either --json or --format")
	} else if strings.HasPrefix(*template, "table") {
		return command.UsageError("events come one by one, so --format cannot make a table of them")
	}
	filters, err := flagtype.ParseFilters(*filterTexts, filterKeys...)
	if err = cmp.Or(err, filters.Only("event", boxevent.Actions...), format.Template[boxevent.Event](*template, nil)); err != nil {
		return err
	}
	if since.IsZero() && until.IsZero() {
		since.Time = time.Now()
	}
	dir, err := state.Open()
	if err != nil {
		return err
	}
	changes, err := watch.Changes(string(dir))
	if err != nil {
		return err
	}
	show := func(e boxevent.Event) error {
		if e.Time.Before(since.Time) || !until.IsZero() && e.Time.After(until.Time) ||
			!filters.Match(e.Labels, func(key, value string) bool { return matches(&e, key, value) }) {
			return nil
		} else if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(e)
		} else if *template != "" {
			return format.Template(*template, []boxevent.Event{e})
		}
		_, err := fmt.Println(cli.Printable(describe(e)))
		return err
	}
	for log, deadline := boxevent.NewReader(dir), watch.Deadline(until.Time); ; {
		if err := log.Read(show); err != nil {
			return err
		}
		select {
		case <-changes:
		case <-deadline:
			return log.Read(show)
		}
	}
}

func matches(e *boxevent.Event, key, value string) bool {
	switch key {
	case "event":
		return e.Action == value
	case "image":
		return flagtype.SameImage(e.Image, value)
	}
	return key != "id" && e.Name == value || key != "name" && strings.HasPrefix(e.ID, value)
}

func describe(e boxevent.Event) string {
	line := fmt.Sprint(e.Time.Local().Format("2006-01-02T15:04:05.000000Z07:00"), " ", e.Action, " ", e.Name, " id=", e.ID, " image=", e.Image)
	if e.ExitCode != nil {
		line += fmt.Sprint(" exit_code=", *e.ExitCode)
	}
	if e.Fault != "" {
		line += " fault=" + e.Fault
	}
	if e.Signal != 0 {
		line += fmt.Sprint(" signal=", e.Signal)
	}
	if e.Health != "" {
		line += " health=" + e.Health
	}
	return line
}
