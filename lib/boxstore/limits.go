package boxstore

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxevent"
	"kern/lib/boxspec"
	"kern/lib/state"
)

// A Limited is a box while it runs.
type Limited interface {
	SetLimits(boxspec.Limits) error
	Enforcement() boxspec.Enforcement
}

// UpdateLimits carries out the request of that name. running is nil between runs.
func (h *Hold) UpdateLimits(spec *boxspec.Spec, status *Status, running Limited, request []byte) error {
	var changes map[string]string
	if err := json.Unmarshal(request, &changes); err != nil {
		return err
	}
	limits, err := spec.Limits.With(changes)
	if err == nil && running != nil {
		err = running.SetLimits(limits)
		status.Enforcement = running.Enforcement()
	}
	if err != nil {
		return err
	}
	spec.Limits = limits
	if err := cmp.Or(h.Write(*status), h.Store.rewrite(spec)); err != nil {
		return fmt.Errorf("the new limits hold, but only until it stops: %w", err)
	}
	return nil
}

// UpdateLimits changes limits by the names of their flags: at once if the box runs, and for its later runs.
func (b *Box) UpdateLimits(changes map[string]string) error {
	for {
		var err error
		if b.Status.Alive() {
			request, _ := json.Marshal(changes) // of strings
			if _, err = b.Ask(UpdateLimits, request...); err != nil && b.HasJustEnded() {
				err = b.NotRunning()
			}
		} else {
			err = b.updateStopped(changes)
		}
		// It has started or stopped meanwhile.
		if !errors.Is(err, ErrAlive) && (!errors.Is(err, ErrNotRunning) || !b.Spec.Durable()) {
			return cmp.Or(err, b.readSpec())
		}
		time.Sleep(readerPatience)
	}
}

func (b *Box) updateStopped(changes map[string]string) error {
	folder, err := b.Pin()
	if err != nil {
		return err
	}
	defer unix.Close(folder)
	if err := b.readSpec(); err != nil { // another update may have come first
		return err
	}
	if b.Spec.Limits, err = b.Spec.Limits.With(changes); err != nil {
		return fmt.Errorf("box %s: %w", b.Name, err)
	}
	return b.Store.rewrite(&b.Spec)
}

func (s Store) rewrite(spec *boxspec.Spec) error {
	content, err := json.Marshal(spec)
	if err == nil {
		err = state.WriteFile(s.Dir(spec)+"/"+SpecFile, append(content, '\n'))
	}
	if err == nil {
		boxevent.Record(s.State, spec, boxevent.Event{Action: "update"})
	}
	return err
}
