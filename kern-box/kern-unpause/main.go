// Command kern-unpause thaws boxes.
package main

import (
	"kern/kern-box/internal/control"
	"kern/kern-box/internal/verb"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:     "unpause",
	Usage:    "BOX...",
	About:    "Let the processes of each paused box go on.",
	Examples: []string{"kern unpause db"},
}

func main() {
	cli.Main(func(args []string) error {
		refs, err := verb.Some(command, command.Flags(), args)
		if err != nil {
			return err
		}
		return verb.Each(refs, false, control.Unpause)
	})
}
