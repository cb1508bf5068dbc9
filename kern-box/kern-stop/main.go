// Command kern-stop ends boxes in good order.
package main

import (
	"cmp"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"kern/kern-box/internal/control"
	"kern/kern-box/internal/flagtype"
	"kern/kern-box/internal/verb"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "stop",
	Usage: "[flags] BOX... | --all",
	About: `Send each box its stop signal, and kill it if it has not ended after its grace
period. A box whose PID 1 has no handler for the signal is killed at once.`,
	Examples: []string{"kern stop db", "kern stop -t 60 db web", "kern stop --all"},
}

func main() { cli.Main(run) }

func run(args []string) (err error) {
	var grace flagtype.Grace
	flags := command.Flags()
	all := flags.BoolP("all", "a", false, "stop every running box")
	signalName := flags.StringP("signal", "s", "", "send `SIGNAL` in place of the box's own")
	flags.VarP(&grace, "timeout", "t", "wait `TIME` in place of the box's own; -1 for ever")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "time" { // as Docker long spelt it
			name = "timeout"
		}
		return pflag.NormalizedName(name)
	})
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	refs := flags.Args()
	if *all == (len(refs) > 0) {
		return command.UsageError("name some boxes, or give --all")
	}
	var signal unix.Signal
	if flags.Changed("signal") {
		if signal, err = boxspec.ParseSignal(*signalName); err != nil {
			return err
		}
	}
	if *all {
		if refs, err = verb.Names(func(box *boxstore.Box) bool { return box.Status.Alive() }); err != nil {
			return err
		}
	}
	return verb.Each(refs, *all, func(box *boxstore.Box) error {
		limit := box.Spec.StopTimeout
		if flags.Changed("timeout") {
			limit = time.Duration(grace)
		}
		return control.Stop(box, cmp.Or(signal, box.Spec.StopSignal), limit)
	})
}
