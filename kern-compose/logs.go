package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/term"

	"kern/kern-compose/internal/logs"
	"kern/kern-compose/internal/stack"
	"kern/lib/boxstore"
	"kern/lib/cli"
)

func shortName(service string, number int) string { return fmt.Sprint(service, "-", number) }

func wantsColor() bool { return term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" }

func showLogs(in *invocation) error {
	var view logs.View
	var since, until cli.Moment
	follow := in.BoolP("follow", "f", false, "go on until the boxes have ended")
	tail := in.StringP("tail", "n", "all", "start `N` lines from the end of each log")
	in.Var(&since, "since", "start at `TIME`, such as 10m or 2027-01-02T15:04:05")
	in.Var(&until, "until", "end at `TIME`")
	in.BoolVarP(&view.Timestamps, "timestamps", "t", false, "put the time before each line")
	in.BoolVar(&view.NoPrefix, "no-log-prefix", false, "leave out the names")
	plain := in.Bool("no-color", false, "do not colour the names")
	err := in.parse("[flags] [SERVICE...]", "Print what the services have written, all on stdout, each line after the name of its box.",
		"kern compose logs", "kern compose logs -f --tail 20 web")
	if err != nil {
		return err
	}
	if view.Lines, err = strconv.Atoi(*tail); *tail == "all" {
		view.Lines = -1
	} else if err != nil {
		return in.command.UsageError("--tail takes a number of lines, or all")
	}
	s, err := in.open()
	if err != nil {
		return err
	}
	members, err := choose(s, s.Members(), in.Args())
	if err != nil {
		return err
	}
	members = stack.Keep(members, func(m stack.Member) bool { return !m.OneOff() })
	view.Since, view.Until, view.Color = since.Time, until.Time, !*plain && wantsColor()
	for _, member := range members {
		view.Width = max(view.Width, len(shortName(member.Service(), member.Number())))
	}
	ctx, end := context.WithCancelCause(context.Background())
	defer end(nil)
	if *follow {
		err = view.Follow(end)
	}
	for i := 0; err == nil && i < len(members); i++ {
		err = view.Add(members[i].Box, shortName(members[i].Service(), members[i].Number()))
	}
	if *follow && !until.IsZero() {
		time.AfterFunc(time.Until(until.Time), func() { end(&cli.Exit{}) })
	}
	for i := 0; *follow && err == nil && i < len(members); i++ {
		if _, err = s.AwaitExit(ctx, members[i]); errors.Is(err, boxstore.ErrNotFound) {
			err = nil
		}
	}
	return cmp.Or(view.Finish(), err)
}
