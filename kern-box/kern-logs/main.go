// Command kern-logs prints what a detached box has written.
package main

import (
	"strconv"

	"kern/kern-box/internal/logview"
	"kern/kern-box/internal/verb"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:     "logs",
	Usage:    "[flags] BOX",
	About:    "Print what a detached box has written, its stdout on stdout and its stderr on stderr.",
	Examples: []string{"kern logs db", "kern logs -f --tail 20 web", "kern logs -t --since 10m web"},
}

func main() { cli.Main(run) }

func run(args []string) error {
	var view logview.View
	var since, until cli.Moment
	flags := command.Flags()
	follow := flags.BoolP("follow", "f", false, "go on until the box has ended")
	tail := flags.StringP("tail", "n", "all", "start `N` lines from the end")
	flags.Var(&since, "since", "start at `TIME`, such as 10m or 2027-01-02T15:04:05")
	flags.Var(&until, "until", "end at `TIME`")
	flags.BoolVarP(&view.Timestamps, "timestamps", "t", false, "put the time before each line")
	flags.BoolVar(&view.JSON, "json", false, "print each line as a JSON object with its time and stream")
	box, err := verb.One(command, flags, args)
	if err != nil {
		return err
	}
	lines, err := strconv.Atoi(*tail)
	if *tail == "all" {
		lines = -1
	} else if err != nil {
		return command.UsageError("--tail takes a number of lines, or all")
	}
	if box.Spec.Service == nil {
		return verb.ErrForeground(box, "log")
	}
	view.Until = until.Time
	if err := view.Open(box, lines, since.Time); err != nil {
		return err
	}
	return view.Print(*follow)
}
