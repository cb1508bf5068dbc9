// Command kern-kill signals boxes.
package main

import (
	"kern/kern-box/internal/control"
	"kern/kern-box/internal/verb"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:     "kill",
	Usage:    "[-s SIGNAL] BOX...",
	About:    "Send a signal to PID 1 of each box. After KILL or its stop signal, a box is not restarted.",
	Examples: []string{"kern kill web", "kern kill -s HUP web"},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	name := flags.StringP("signal", "s", "KILL", "the `SIGNAL` to send")
	refs, err := verb.Some(command, flags, args)
	if err != nil {
		return err
	}
	signal, err := boxspec.ParseSignal(*name)
	if err != nil {
		return err
	}
	return verb.Each(refs, false, func(box *boxstore.Box) error { return control.Signal(box, signal) })
}
