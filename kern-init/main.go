// Command kern-init is what stays alive beside a box: the supervisor of a
// detached one, and PID 1 of one that has --init.
package main

import (
	"os"

	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/sandbox"
)

var command = cli.Command{
	Verb:  "init",
	Usage: "FOLDER",
	About: `Supervise a detached box: keep its log, probe its health and restart it. Under
--init the same program is the box's PID 1. Other verbs start it; you need not.`,
	Examples: []string{"kern box web --image nginx -d --restart always --init"},
}

func main() {
	sandbox.HandleReentry()
	if os.Args[0] == sandbox.InitName && len(os.Args) > 2 {
		os.Exit(runAsPID1(os.Args[1], os.Args[2:]))
	}
	cli.Main(takeOver)
}

func takeOver(args []string) error {
	flags := command.Flags()
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	hold, box, ready, err := boxstore.TakeOver(flags.Arg(0))
	if err != nil {
		return err
	}
	return supervise(hold, &box.Spec, ready)
}
