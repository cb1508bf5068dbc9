// Command kern-start starts stopped boxes again.
package main

import (
	"errors"
	"fmt"
	"slices"

	"kern/kern-box/internal/verb"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "start",
	Usage: "BOX... | --boot",
	About: `Start stopped boxes again, detached, with the files that they left.
kern has no daemon to start boxes with the host; run --boot from cron or systemd for that.`,
	Examples: []string{"kern start db", `echo "@reboot $(command -v kern) start --boot"   # a line for crontab -e`},
}

func main() { cli.Main(run) }

func run(args []string) (err error) {
	flags := command.Flags()
	boot := flags.Bool("boot", false, "start each box with --restart always, and with unless-stopped if you did not stop it")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	refs := flags.Args()
	if *boot == (len(refs) > 0) {
		return command.UsageError("name some boxes, or give --boot")
	}
	if *boot {
		if refs, err = bootList(); err != nil {
			return err
		}
	}
	// One at a time, since each may need those before it.
	var failures verb.Failures
	for _, ref := range refs {
		failures.Add(verb.Each([]string{ref}, *boot, start))
	}
	return failures.Err
}

// bootList is oldest first, as a database is made before what uses it. A box that a
// newer one of its name has replaced is left out, since the two would share volumes.
func bootList() ([]string, error) {
	replaced := map[string]bool{}
	names, err := verb.Names(func(box *boxstore.Box) bool {
		old := replaced[box.Spec.Name]
		replaced[box.Spec.Name] = old || box.Spec.Durable()
		return !old && startsAtBoot(box)
	})
	slices.Reverse(names)
	return names, err
}

func startsAtBoot(box *boxstore.Box) bool {
	if box.Status.Alive() {
		return false
	}
	policy := box.Spec.Service.Restart.Policy
	return policy == boxspec.RestartAlways || policy == boxspec.RestartUnlessStopped && !box.Status.StoppedByUser
}

func start(box *boxstore.Box) error {
	if !box.Spec.Durable() { // so it is running
		return nil
	}
	hold, err := box.Revive()
	if errors.Is(err, boxstore.ErrAlive) {
		if err = box.AwaitStart(); err == nil && box.Status.State == boxstore.Paused {
			err = fmt.Errorf("box %s is paused; use 'kern unpause'", box.Name)
		}
		return err
	} else if err != nil {
		return err
	}
	return hold.HandOver()
}
