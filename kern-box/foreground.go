package main

import (
	"errors"
	"os"
	"sync"
	"time"

	"kern/kern-box/internal/relay"
	"kern/lib/boxevent"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/idmap"
	"kern/lib/publish"
	"kern/lib/sandbox"
	"kern/lib/state"
)

// runForeground is the start path. Each slow thing is begun as early as can be, and waited for as late.
func runForeground(opts *options) (outcome sandbox.Outcome, err error) {
	spec, err := opts.spec()
	if err != nil {
		return outcome, err
	}
	publisher, err := publish.Bind(spec.Ports)
	if err != nil {
		return outcome, err
	}
	defer publisher.Close()
	sandbox.Phase("read the flags")
	box, config, err := begin(opts, spec)
	if err != nil {
		return outcome, err
	}
	streams, err := relay.Open(opts.input(), spec.Process.Terminal)
	if err != nil {
		return outcome, err
	}
	config.Stdio = streams.Stdio
	box.Own(config)
	created, err := create(&config)
	if err != nil {
		return outcome, err
	}
	sandbox.Phase("create the box's folder")
	if err := box.Run(config); err != nil {
		created.undo()
		return outcome, err
	}

	if opts.interactive || len(spec.Ports) > 0 || box.Watched() { // none of these may wait for another
		useAllProcessors()
	}
	box.KillAfter(spec.Timeout)
	box.StayAwake()
	if err := streams.ForwardSignals(&box.Process); err != nil {
		box.Abort()
		created.undo()
		return outcome, err
	}
	sandbox.Phase("catch signals")
	boxevent.Prepare()
	sandbox.Phase("prepare the events")
	box.StartHolder(config)
	if !box.AwaitStart() {
		outcome = box.Wait()
		created.undo()
		return outcome, outcome.Err
	}
	sandbox.Phase("wait for the box's steps")
	if err := publisher.Attach(spec, box.PIDFD(), box.Addresses()); err != nil {
		box.Abort()
		return outcome, err
	}
	created.giveNotices()
	box.GiveNotices()
	return attend(box, streams, created, publisher)
}

func attend(box *sandbox.Box, streams *relay.Streams, created *creation, publisher *publish.Publisher) (sandbox.Outcome, error) {
	spec, status := created.spec, boxstore.Status{StartedAt: time.Now().UTC()}
	var unlisted error
	var mu sync.Mutex // held while an update is served, and for good once the box has ended
	// Listing takes a tenth as long as the whole start, and nobody could look at a brief box that is silent.
	if !streams.EndsWithin(&box.Process, sandbox.BriefLife) {
		box.FreeHolder()
		if unlisted = list(box, created, &status, &mu); unlisted != nil { // no box may run unaccounted for
			box.Abort()
		}
	}
	outcome, lostOutput := streams.Attend(&box.Process, func(outcome sandbox.Outcome) {
		sandbox.Phase("wait for the command")
		mu.Lock()
		publisher.Unbind()
		created.releaseVolumes()
		if status.State == "" {
			boxevent.Record(created.Store.State, spec,
				boxevent.Event{Action: "start", Time: status.StartedAt}, boxevent.Death(outcome.Code, string(outcome.Fault)))
			return
		}
		_ = created.Ended(spec, &status, boxstore.Exited, outcome.Code, string(outcome.Fault), nil) // only kern wait reads it
	})
	sandbox.Phase("record the end")
	box.WriteTimings(os.Stderr)
	if unlisted != nil {
		return sandbox.Outcome{}, unlisted
	}
	return outcome, relay.Exit(outcome, lostOutput)
}

// list shows the box to other verbs, and serves kern update from then on.
func list(box *sandbox.Box, created *creation, status *boxstore.Status, mu *sync.Mutex) error {
	if err := created.publish(); err != nil {
		return err
	}
	control, err := created.Listen()
	if err == nil {
		err = created.Started(created.spec, status, box.Identity(), box.Enforcement())
	}
	if err != nil {
		return err
	}
	// The runtime's poller waits for this and for signals on one thread.
	socket, err := os.NewFile(uintptr(control), "control").SyscallConn()
	if err != nil {
		return err
	}
	go socket.Read(func(uintptr) (done bool) {
		boxstore.Serve(control, func(request boxstore.Request, body []byte) (fd int, refusal error) {
			if request != boxstore.UpdateLimits {
				return -1, errors.ErrUnsupported
			}
			mu.Lock()
			defer mu.Unlock()
			return -1, created.UpdateLimits(created.spec, status, box, body)
		})
		return false
	})
	return nil
}

// begin starts the namespaces and the mapping of ids, and reads the image meanwhile.
func begin(opts *options, spec *boxspec.Spec) (box *sandbox.Box, config sandbox.Config, err error) {
	pool, err := opts.pool()
	if err != nil {
		return nil, config, err
	}
	dir, err := state.Open()
	if err != nil {
		return nil, config, err
	}
	sandbox.Phase("find the ids")
	// The map is the usual one unless the image's user turns out to lie beyond it.
	usual := pool.Map(idmap.Owner{})
	guessed, image := !usual.Single() && !opts.keepID, ""
	if guessed {
		image = opts.image
	}
	if box, err = sandbox.Begin(spec, dir, usual, image); err != nil {
		return nil, config, err
	}
	if guessed {
		box.MapIDs(usual)
	}
	sandbox.Phase("start the keeper, and the mapping of ids")
	if config, err = configure(opts, spec, dir, pool); err != nil {
		return box, config, err
	}
	sandbox.Phase("read the image")
	config.NameLink = boxstore.Store{State: dir}.OwnNameLink(spec)
	if guessed {
		box, err = box.Confirm(&config)
	} else {
		box.MapIDs(spec.IDs)
	}
	return box, config, err
}
