package main

import (
	"cmp"
	"os"

	"kern/kern-box/internal/relay"
	"kern/lib/boxstore"
	"kern/lib/sandbox"
)

// running keeps the box's steps in memory until this process has gone.
var running *sandbox.Box

// runForeground is the start path. Each slow thing is begun as early as can be, and waited for as late.
func runForeground(opts *options) (outcome sandbox.Outcome, err error) {
	spec, err := opts.spec()
	if err != nil {
		return outcome, err
	}
	box, err := sandbox.Begin(spec.HostNet)
	if err != nil {
		return outcome, err
	}
	running = box
	config, err := configure(opts, spec)
	if err != nil {
		return outcome, err
	}
	box.MapIDs(spec.IDs)

	streams, err := relay.Open(opts.input(), spec.Process.Terminal)
	if err != nil {
		return outcome, err
	}
	config.Stdio, config.NameLink = streams.Stdio, boxstore.Store{State: config.State}.OwnNameLink(spec)
	box.Own(config)
	created, err := create(&config)
	if err != nil {
		return outcome, err
	}
	if err := box.Run(config); err != nil {
		created.undo()
		return outcome, err
	}

	// The bookkeeping is done while the box sets itself up.
	box.KillAfter(spec.Timeout)
	streams.ForwardSignals(&box.Process)
	var status boxstore.Status
	if err = created.publish(); err == nil && box.AwaitStart() {
		created.noteTakenName()
		err = created.Started(spec, &status, box.Identity())
	}
	if err != nil || !box.AwaitStart() {
		outcome = box.Abort()
		created.undo()
		return outcome, cmp.Or(outcome.Err, err)
	}
	outcome, lostOutput := streams.Attend(&box.Process, func(outcome sandbox.Outcome) {
		_ = created.Ended(spec, &status, boxstore.Exited, outcome.Code, string(outcome.Fault), nil) // only kern wait reads it
	})
	box.WriteTimings(os.Stderr)
	return outcome, relay.Exit(outcome, lostOutput)
}
