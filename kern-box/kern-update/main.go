// Command kern-update changes the limits of boxes.
package main

import (
	"fmt"

	"kern/kern-box/internal/limitflag"
	"kern/kern-box/internal/verb"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/limit"
)

var command = cli.Command{
	Verb:  "update",
	Usage: "[flags] [PROFILE...] BOX...",
	About: `Change the limits of boxes, at once if they run, and for their later runs. Limits
that you do not name stay as they are. A cap below what a box is using is refused.`,
	Examples: []string{"kern update --memory 2g db", "kern update --cpus 0 --pids-limit 500 web worker", "kern update vcpu:heavy train"},
}

func main() { cli.Main(run) }

func run(args []string) error {
	var opts limitflag.Options
	flags := command.Flags()
	opts.Define(flags)
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	refs := opts.TakeTokens(flags.Args())
	changes, err := opts.WithoutBox()
	if err != nil {
		return err
	} else if len(refs) == 0 || len(changes) == 0 {
		return command.UsageError("name a limit and at least one box")
	}
	return verb.Each(refs, false, func(box *boxstore.Box) error {
		if err := checkNextRun(box, changes); err != nil {
			return err
		}
		if err := box.UpdateLimits(changes); err != nil {
			return err
		}
		if changes["cpus"] != "" || changes["io-weight"] != "" {
			limit.GiveNotices(box.Spec.Limits, box.Status.Enforcement)
		}
		return nil
	})
}

// checkNextRun refuses limits that a box could not start with. One that runs tries them itself.
func checkNextRun(box *boxstore.Box, changes map[string]string) error {
	if box.Status.HasWorkload() {
		return nil
	}
	limits, err := box.Spec.Limits.With(changes)
	if err == nil {
		err = limit.CheckThreadLimits(limits)
	}
	if err != nil {
		return fmt.Errorf("box %s: %w", box.Name, err)
	}
	return nil
}
