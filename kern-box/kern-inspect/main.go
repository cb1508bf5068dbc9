// Command kern-inspect prints all that is known of boxes.
package main

import (
	"cmp"

	"kern/kern-box/internal/format"
	"kern/kern-box/internal/verb"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "inspect",
	Usage: "[flags] BOX...",
	About: "Print the configuration and state of each box, as a JSON array.",
	Examples: []string{
		"kern inspect db | jq '.[0].config.mounts'",
		"kern inspect -f '{{.State.Status}} {{.State.ExitCode}}' db",
	},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	template := flags.StringP("format", "f", "", "print each through a Go `TEMPLATE`")
	compact := flags.Bool("json", false, "print the array on one line")
	refs, err := verb.Some(command, flags, args)
	if err != nil {
		return err
	}
	boxes, failures := verb.FindAll(refs)
	var reports []report
	for _, box := range boxes {
		reports = append(reports, newReport(box))
	}
	return cmp.Or(format.Records(reports, *template, *compact), failures.Err)
}
