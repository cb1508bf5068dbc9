package main

import (
	"os"
	"time"

	"kern/kern-box/internal/relay"
	"kern/lib/boxevent"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/idmap"
	"kern/lib/sandbox"
)

// runForeground is the start path. Each slow thing is begun as early as can be, and waited for as late.
func runForeground(opts *options) (outcome sandbox.Outcome, err error) {
	spec, err := opts.spec()
	if err != nil {
		return outcome, err
	}
	box, config, err := begin(opts, spec)
	if err != nil {
		return outcome, err
	}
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

	box.KillAfter(spec.Timeout)
	streams.ForwardSignals(&box.Process)
	if !box.AwaitStart() {
		outcome = box.Wait()
		created.undo()
		return outcome, outcome.Err
	}
	created.noteTakenName()
	return attend(box, streams, created)
}

// briefLife is how long a silent box may run before it is listed. Listing takes
// a tenth as long as the whole start, and nobody could look at a box that ends sooner.
const briefLife = 3 * time.Millisecond

func attend(box *sandbox.Box, streams *relay.Streams, created *creation) (sandbox.Outcome, error) {
	spec, status := created.spec, boxstore.Status{StartedAt: time.Now().UTC()}
	var unlisted error
	if !streams.EndsWithin(&box.Process, briefLife) {
		if unlisted = created.publish(); unlisted == nil {
			unlisted = created.Started(spec, &status, box.Identity())
		}
		if unlisted != nil { // no box may run unaccounted for
			box.Abort()
		}
	}
	outcome, lostOutput := streams.Attend(&box.Process, func(outcome sandbox.Outcome) {
		created.releaseVolumes()
		if status.State == "" {
			boxevent.Record(created.Store.State, spec,
				boxevent.Event{Action: "start", Time: status.StartedAt}, boxevent.Death(outcome.Code, string(outcome.Fault)))
			return
		}
		_ = created.Ended(spec, &status, boxstore.Exited, outcome.Code, string(outcome.Fault), nil) // only kern wait reads it
	})
	box.WriteTimings(os.Stderr)
	if unlisted != nil {
		return sandbox.Outcome{}, unlisted
	}
	return outcome, relay.Exit(outcome, lostOutput)
}

// begin starts the namespaces and the id helpers, and reads the image meanwhile.
func begin(opts *options, spec *boxspec.Spec) (box *sandbox.Box, config sandbox.Config, err error) {
	if box, err = sandbox.Begin(spec.HostNet); err != nil {
		return nil, config, err
	}
	pool, err := opts.pool()
	if err != nil {
		return nil, config, err
	}
	// The map is the usual one unless the image's user turns out to lie beyond it.
	usual := pool.Map(idmap.Owner{})
	guessed := !usual.Single() && !opts.keepID
	if guessed {
		box.MapIDs(usual)
	}
	if config, err = configure(opts, spec, pool); err != nil || guessed && spec.IDs.Caller == usual.Caller {
		return box, config, err
	}
	if guessed {
		box.Abort()
		if box, err = sandbox.Begin(spec.HostNet); err != nil {
			return nil, config, err
		}
	}
	box.MapIDs(spec.IDs)
	return box, config, nil
}
