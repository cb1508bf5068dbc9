// Command kern-pause freezes boxes.
package main

import (
	"kern/kern-box/internal/control"
	"kern/kern-box/internal/verb"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:     "pause",
	Usage:    "BOX...",
	About:    "Freeze every process of each box, until kern unpause.",
	Examples: []string{"kern pause db && kern cp db:/data ./backup; kern unpause db"},
}

func main() {
	cli.Main(func(args []string) error {
		refs, err := verb.Some(command, command.Flags(), args)
		if err != nil {
			return err
		}
		return verb.Each(refs, false, control.Pause)
	})
}
