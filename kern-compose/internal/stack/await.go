package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxlog"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/watch"
)

// changes tells all who wait that some box's status may have changed.
type changes struct {
	mu      sync.Mutex
	watcher *watch.Watcher
	watched map[string]bool
	next    chan struct{}
}

// after returns a channel that is closed after the next change of the box, if not sooner.
func (c *changes) after(box *boxstore.Box) (_ <-chan struct{}, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watcher == nil {
		if c.watcher, err = watch.New(); err != nil {
			return nil, err
		}
		c.watched, c.next = map[string]bool{}, make(chan struct{})
		go func() {
			for range c.watcher.C {
				c.announce()
			}
		}()
	}
	if !c.watched[box.Dir] {
		if err := c.watcher.Add(box.Dir); err != nil {
			return nil, err
		}
		c.watched[box.Dir] = true
	}
	return c.next, nil
}

func (c *changes) announce() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.next)
	c.next = make(chan struct{})
}

// AwaitExit waits until a box has ended and will not restart, and returns it as it then is.
func (s *Stack) AwaitExit(ctx context.Context, m Member) (Member, error) {
	box, err := s.Store.Find(m.Spec.ID)
	if err != nil {
		return m, err
	}
	ended := make(chan error, 1)
	go func() {
		defer box.Close()
		ended <- box.AwaitExit()
	}()
	select {
	case err := <-ended:
		return Member{box}, err
	case <-ctx.Done():
		return m, context.Cause(ctx)
	}
}

// crashesForgiven lets a box with a restart policy fail for some three seconds before it counts as one that never will be healthy.
const crashesForgiven = 5

// awaitHealth waits until a box runs and, if it has a health check, has passed that.
func (s *Stack) awaitHealth(ctx context.Context, m Member) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 1) // a supervisor that is killed writes nothing
	go func() {
		_, err := s.AwaitExit(ctx, m)
		ended <- err
	}()
	for restarts, changed := m.Status.Restarts, (<-chan struct{})(nil); ; {
		now, err := s.reread(m.Spec.ID)
		if err != nil {
			return err
		}
		switch status := now.Status; {
		case !status.Alive(), status.State == boxstore.Restarting && status.Restarts >= restarts+crashesForgiven:
			return Ended(now)
		case status.State == boxstore.Paused:
			return fmt.Errorf("%s is paused; use 'kern unpause'", now.Name)
		case status.Health == boxstore.Unhealthy:
			return withOutput(now, fmt.Errorf("%s is unhealthy; its last probe said: %s", now.Name, cmp.Or(status.ProbeOutput, "nothing")))
		case status.State == boxstore.Running && status.Health != boxstore.HealthStarting:
			return nil
		}
		if changed != nil {
			select {
			case <-changed:
			case err := <-ended:
				if err != nil {
					return err
				}
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		if changed, err = s.changes.after(now.Box); err != nil {
			return err
		}
	}
}

// LimitWaiting ends every wait for a dependency, or for health, at so long from now. With 0 there is no limit.
func (s *Stack) LimitWaiting(limit time.Duration) { s.waitLimit, s.waitsFrom = limit, time.Now() }

// awaitEach waits for the boxes side by side, and stops at the first that has failed.
func (s *Stack) awaitEach(ctx context.Context, members []Member, await func(context.Context, Member) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	expired := errors.New("expired")
	if s.waitLimit > 0 {
		defer time.AfterFunc(time.Until(s.waitsFrom.Add(s.waitLimit)), func() { cancel(expired) }).Stop()
	}
	return sideBySide(len(members), func(i int) error {
		err := await(ctx, members[i])
		if err == expired {
			return withOutput(members[i], fmt.Errorf("%s is not ready after %v", members[i].Name, s.waitLimit))
		} else if err != nil {
			cancel(err)
		}
		return err
	})
}

func (s *Stack) awaitCondition(ctx context.Context, members []Member, condition string) error {
	if condition == plan.Started {
		return nil
	}
	return s.awaitEach(ctx, members, func(ctx context.Context, m Member) error {
		if term.IsTerminal(unix.Stderr) && (condition == plan.Completed || m.Status.Health != boxstore.Healthy) {
			cli.Notice("waiting until %s is %s", m.Name, strings.ReplaceAll(strings.TrimPrefix(condition, "service_"), "_", " "))
		}
		if condition == plan.Healthy && m.Spec.Service.Health == nil {
			return fmt.Errorf("%s has no health check, so it is never healthy; give it one", m.Name)
		} else if condition == plan.Healthy {
			return s.awaitHealth(ctx, m)
		}
		m, err := s.AwaitExit(ctx, m)
		if err == nil && m.Status.ExitCode != 0 {
			err = Ended(m)
		}
		return err
	})
}

// AwaitReady waits until each box runs and is healthy, or has done its work.
func (s *Stack) AwaitReady(ctx context.Context, members []Member) error {
	return s.awaitEach(ctx, members, func(ctx context.Context, m Member) error {
		err := s.awaitHealth(ctx, m)
		if now, readErr := s.reread(m.Spec.ID); readErr == nil && succeeded(now) {
			return nil
		}
		return err
	})
}

func succeeded(m Member) bool {
	policy := m.Spec.Service.Restart.Policy
	return !m.Status.Alive() && m.Status.ExitCode == 0 && (policy == boxspec.RestartNo || policy == boxspec.RestartOnFailure)
}

// Ended is the error for a box that should not have.
func Ended(m Member) error {
	reason := ""
	if cause := cmp.Or(m.Status.Error, m.Status.Fault); cause != "" {
		reason = " (" + cause + ")"
	}
	return withOutput(m, fmt.Errorf("%s exited with code %d%s", m.Name, m.Status.ExitCode, reason))
}

// How much of its log is shown for a box that has failed.
const (
	lastLines = 20
	lastBytes = 8 << 10
)

func withOutput(m Member, failure error) error {
	var tail []byte
	log := boxlog.NewReader(m.Dir)
	if log.Seek(lastLines, m.Status.StartedAt) == nil {
		_ = log.Read(func(_ boxlog.Stream, _ time.Time, output []byte) error { // failure is the error that matters
			tail = append(tail, output...)
			tail = tail[max(0, len(tail)-lastBytes):]
			return nil
		})
	}
	var lines []string
	for line := range strings.Lines(string(tail)) {
		lines = append(lines, m.Name+" | "+strings.NewReplacer("\t", "    ", "\r", "", "\n", "").Replace(line))
	}
	if len(lines) == 0 {
		return failure
	}
	return &cli.Hinted{Err: failure, Hint: strings.Join(lines, "\n")}
}
