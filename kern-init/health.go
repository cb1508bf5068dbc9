package main

import (
	"io"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxevent"
	"kern/lib/boxstore"
	"kern/lib/sandbox"
)

// keptProbeOutput is more than the status holds.
const keptProbeOutput = 512

// checkHealth probes the box, if it has a health check, until stop is called.
func (r *run) checkHealth() (stop func()) {
	health := r.spec.Service.Health
	if health == nil {
		return func() {}
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for begun, settled := time.Now(), false; ; {
			// Until its first success, a box has the start period's grace and is probed more often.
			inGrace := func() bool { return !settled && time.Since(begun) < health.StartPeriod }
			interval := health.Interval
			if inGrace() {
				interval = min(interval, health.StartInterval)
			}
			select {
			case <-stopping:
				return
			case <-time.After(interval):
			}
			if r.paused() {
				continue
			}
			forgiven := inGrace()
			passed, output := r.probe()
			if settled = settled || passed; !r.paused() && !r.box.Ended() {
				r.judge(passed, forgiven, output)
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped // soon: a probe ends with its box
	}
}

func (r *run) paused() bool {
	return unix.Faccessat(r.hold.FolderFD, boxstore.PausedFile, unix.F_OK, 0) == nil
}

func (r *run) probe() (passed bool, output string) {
	health, command := r.spec.Service.Health, r.spec.Process
	command.Args, command.Terminal = health.Args, false
	readEnd, writeEnd, err := sandbox.OpenPipe()
	if err != nil {
		return false, err.Error()
	}
	defer unix.Close(readEnd)
	defer unix.Close(writeEnd)
	r.mu.Lock()
	spec, by := *r.spec, r.status.Enforcement
	r.mu.Unlock()
	probe, err := sandbox.Enter(r.box.PIDFD(), &spec, by, &command, sandbox.Stdio{In: sandbox.Null, Out: writeEnd, Err: writeEnd})
	if err != nil {
		return false, err.Error()
	}
	defer probe.Close()
	defer probe.KillAfter(health.Timeout)()

	said := probe.Output(readEnd)
	head, _ := io.ReadAll(io.LimitReader(said, keptProbeOutput))
	_, _ = io.Copy(io.Discard, said) // so that a talkative probe is not blocked
	switch outcome := probe.Wait(); {
	case outcome.Err != nil:
		return false, outcome.Err.Error()
	case outcome.Fault == sandbox.FaultTimeout:
		return false, "the probe took longer than " + health.Timeout.String()
	default:
		return outcome.Code == 0, strings.TrimSpace(string(head))
	}
}

func (r *run) judge(passed, forgiven bool, output string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := &r.status
	before := *status
	if status.ProbeOutput = output; passed {
		status.Health, status.FailingStreak = boxstore.Healthy, 0
	} else if !forgiven {
		if status.FailingStreak++; status.FailingStreak >= r.spec.Service.Health.Retries {
			status.Health = boxstore.Unhealthy
		}
	}
	if *status != before { // a healthy box then never touches the disk
		_ = r.hold.Write(*status) // as in update
	}
	if status.Health != before.Health {
		boxevent.Record(r.hold.Store.State, r.spec, boxevent.Event{Action: "health_status", Health: status.Health})
	}
}
