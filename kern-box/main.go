// Command kern-box runs a command in a new box.
package main

import (
	"fmt"

	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/sandbox"
)

func main() {
	sandbox.HandleReentry()
	cli.Main(run)
}

func run(args []string) error {
	opts, err := parseOptions(args)
	if err != nil {
		return err
	}
	switch {
	case opts.plan:
		return printPlan(opts)
	case opts.detach:
		return runDetached(opts)
	}
	status, err := openStatus(opts.statusFD)
	if err != nil {
		return err
	}
	outcome, err := runForeground(opts)
	if writeErr := status.write(outcome, err); writeErr != nil {
		return writeErr
	}
	return err
}

func printPlan(opts *options) error {
	config, err := prepare(opts)
	if err != nil {
		return err
	}
	lines, err := sandbox.Describe(config)
	for _, line := range append(describeNetwork(config.Spec), lines...) {
		fmt.Println(cli.Printable(line))
	}
	return err
}

func runDetached(opts *options) error {
	config, err := prepare(opts)
	if err != nil {
		return err
	}
	if err := choosePorts(config.Spec); err != nil {
		return err
	}
	created, err := create(&config)
	if err != nil {
		return err
	}
	// The first status takes its block of the disk while a failure can still be told.
	if err = created.Write(boxstore.Status{State: boxstore.Starting}); err == nil {
		err = created.publish()
	}
	if err == nil {
		err = created.HandOver()
	}
	if err != nil {
		created.undo()
		return err
	}
	created.giveNotices()
	fmt.Println(config.Spec.ID)
	return nil
}
