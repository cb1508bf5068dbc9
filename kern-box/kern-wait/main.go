// Command kern-wait prints how boxes end.
package main

import (
	"fmt"

	"kern/kern-box/internal/verb"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:     "wait",
	Usage:    "BOX...",
	About:    "Wait until each box has ended and will not restart, and print its exit code.",
	Examples: []string{"kern wait job", `exit "$(kern wait "$(kern box --image alpine -d -- ./check)")"`},
}

func main() { cli.Main(run) }

func run(args []string) error {
	refs, err := verb.Some(command, command.Flags(), args)
	if err != nil {
		return err
	}
	// All are found first, since a box that is thrown away may end while another is waited for.
	boxes, failures := verb.FindAll(refs)
	for _, box := range boxes {
		if !failures.Add(box.AwaitExit()) {
			_, err := fmt.Println(box.Status.ExitCode)
			failures.Add(err)
		}
	}
	return failures.Err
}
