package main

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxlog"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/publish"
	"kern/lib/sandbox"
	"kern/lib/step"
)

// The wait before a restart doubles each time, and starts over after a run that lasted. These are Docker's figures.
const (
	firstDelay   = 100 * time.Millisecond
	longestDelay = time.Minute
	lastingRun   = 10 * time.Second
)

type supervisor struct {
	hold        *boxstore.Hold
	spec        *boxspec.Spec
	log         *boxlog.Writer
	control     int
	publisher   *publish.Publisher
	terminating step.Event
	ready       func() // nil once the workload has first run

	stayDown bool
	input    int // the running workload's stdin or terminal, or -1
	running  boxstore.Limited

	mu     sync.Mutex // the health check writes the status too, and reads the limits
	status boxstore.Status
}

func supervise(hold *boxstore.Hold, spec *boxspec.Spec, ready func()) error {
	s := &supervisor{hold: hold, spec: spec, ready: ready, input: -1}
	defer func() {
		hold.Release()
		s.publisher.Close()
	}()
	if err := s.open(); err != nil {
		s.ended(boxstore.Exited, sandbox.Outcome{Code: cli.ExitFailed, Err: err})
		return err
	}
	for delay := firstDelay; ; delay = min(2*delay, longestDelay) {
		run := &run{supervisor: s}
		outcome := run.toEnd()
		s.serve()
		if s.ready != nil || s.stayDown || !spec.Service.Restart.Wanted(outcome.Code, s.status.Restarts) {
			s.ended(boxstore.Exited, outcome)
			return outcome.Err
		}
		s.ended(boxstore.Restarting, outcome)
		run.close()
		if outcome.Wall >= lastingRun {
			delay = firstDelay
		}
		if s.rest(delay); s.stayDown {
			s.publisher.Unbind()
			s.update(func(status *boxstore.Status) { status.State = boxstore.Exited })
			return nil
		}
		s.status.Restarts++
	}
}

func (s *supervisor) open() (err error) {
	if s.control, err = s.hold.Listen(); err != nil {
		return err
	}
	if s.publisher, err = publish.Bind(s.spec.Ports); err != nil {
		return err
	}
	if s.log, err = boxlog.OpenWriter(s.hold.Dir, s.spec.Service.Log); err != nil {
		return err
	}
	if s.terminating, err = step.NewEvent(); err != nil {
		return err
	}
	// As when the host shuts down: the box is stopped in good order.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	go func() {
		<-signals
		_ = s.terminating.Raise() // an eventfd that is far from full
	}()
	return nil
}

// ownFDs are what the supervisor watches at all times, for attend.
func (s *supervisor) ownFDs() []unix.PollFd {
	return []unix.PollFd{{Fd: int32(s.control), Events: unix.POLLIN}, {Fd: int32(s.terminating), Events: unix.POLLIN}}
}

// attend deals with a poll of ownFDs, and reports whether the supervisor has just been told to end.
func (s *supervisor) attend(polled []unix.PollFd) (terminating bool) {
	if polled[0].Revents != 0 {
		s.serve()
	}
	if terminating = polled[1].Revents != 0; terminating {
		s.stayDown, polled[1].Fd = true, -1
	}
	return terminating
}

func (s *supervisor) serve() {
	boxstore.Serve(s.control, func(request boxstore.Request, body []byte) (fd int, refusal error) {
		switch request {
		case boxstore.ShareInput:
			return s.input, nil
		case boxstore.UpdateLimits:
			s.mu.Lock()
			defer s.mu.Unlock()
			return -1, s.hold.UpdateLimits(s.spec, &s.status, s.running, body)
		case boxstore.StayDown:
			s.stayDown = true
			s.update(func(status *boxstore.Status) { status.StoppedByUser = true })
			return -1, nil
		}
		return -1, errors.ErrUnsupported
	})
}

func (s *supervisor) rest(delay time.Duration) {
	fds := s.ownFDs()
	for until := time.Now().Add(delay); !s.stayDown && time.Until(until) > 0; {
		step.PollFor(fds, max(0, time.Until(until)))
		s.attend(fds)
	}
}

// update changes the status. The block is rewritten in place, so this fails only with the disk itself, and the box runs on.
func (s *supervisor) update(change func(*boxstore.Status)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.status)
	_ = s.hold.Write(s.status)
}

func (s *supervisor) ended(next string, outcome sandbox.Outcome) {
	if next == boxstore.Exited {
		s.publisher.Unbind()
	}
	_ = s.hold.Ended(s.spec, &s.status, next, outcome.Code, string(outcome.Fault), outcome.Err) // as in update
}
