package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kern/kern-compose/internal/logs"
	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/stack"
	"kern/lib/cli"
)

// An attendance is an up that stays until the stack has stopped.
type attendance struct {
	attach, abortOnExit bool
	codeFrom            string
}

func (a attendance) check(p *plan.Stack) error {
	if len(p.Services) == 0 {
		return errors.New("there is no service to start; name one, or choose a profile with --profile")
	} else if service := p.Find(a.codeFrom); a.codeFrom != "" && !slices.Contains(p.Declared, a.codeFrom) {
		return plan.NoSuchService(a.codeFrom, p.Declared)
	} else if a.codeFrom != "" && (service == nil || len(service.Boxes) == 0) {
		return fmt.Errorf("--exit-code-from %s: that service is not among those to start; name it too", a.codeFrom)
	}
	return nil
}

func (a attendance) attend(s *stack.Stack, p *plan.Stack, o stack.UpOptions) error {
	ctx, end := context.WithCancelCause(context.Background())
	defer end(nil)
	chosen := func() []stack.Member {
		return stack.Keep(s.Members(), func(m stack.Member) bool { return !m.OneOff() && p.Find(m.Service()) != nil })
	}
	go onInterrupt(end, func() { cli.Report(s.Kill(chosen())) })

	view := &logs.View{Lines: -1, Since: time.Now(), Color: wantsColor()}
	for _, service := range p.Services {
		view.Width = max(view.Width, len(shortName(service.Name, len(service.Boxes))))
	}
	if err := view.Follow(end); err != nil {
		return err
	}
	s.Report, s.OnStart = os.Stderr, func(m stack.Member) {
		if service := p.Find(m.Service()); service != nil && !service.Silent {
			cli.Report(view.Add(m.Box, shortName(m.Service(), m.Number())))
		}
	}
	started, err := s.Up(ctx, p, o)
	if err != nil && len(started) == 0 && ctx.Err() == nil { // it was refused, and the stack is as it was
		return err
	}
	running := true
	if s.Unlock(); err == nil {
		running, err = a.awaitEnd(ctx, s, p, started)
	}
	if running {
		cli.Report(s.Lock())
		cli.Report(s.Stop(chosen(), o.StopFlags...))
	}
	if logErr := view.Finish(); cli.ExitCode(err) == 0 && logErr != nil {
		return logErr
	}
	return err
}

// onInterrupt calls end at the first signal, and kill at each later one.
func onInterrupt(end func(error), kill func()) {
	signals := make(chan os.Signal, 1)
	for _, kind := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP} {
		if !signal.Ignored(kind) {
			signal.Notify(signals, kind)
		}
	}
	first := (<-signals).(unix.Signal)
	cli.Notice("stopping the stack; interrupt again to kill it")
	end(&cli.Exit{Code: cli.ExitSignalBase + int(first)})
	for range signals {
		kill()
	}
}

// awaitEnd waits until the stack has ended or is to be stopped, and returns what to exit with.
func (a attendance) awaitEnd(ctx context.Context, s *stack.Stack, p *plan.Stack, members []stack.Member) (running bool, _ error) {
	type ending struct {
		stack.Member
		err error
	}
	endings, awaited := make(chan ending, len(members)), len(stack.Choose(members, []string{a.codeFrom}))
	for _, member := range members {
		go func() {
			member, err := s.AwaitExit(ctx, member)
			endings <- ending{member, err}
		}()
	}
	var firstFailure error
	for range members {
		ended := <-endings
		if ended.err != nil {
			return true, ended.err
		}
		code := ended.Status.ExitCode
		cli.Notice("%s exited with code %d", ended.Name, code)
		if ended.Service() == a.codeFrom {
			awaited--
		}
		switch {
		case ended.Service() != a.codeFrom && isStep(p, ended.Service()):
		case code != 0 && (a.codeFrom != "" || a.abortOnExit), a.codeFrom != "" && awaited == 0, a.abortOnExit && a.codeFrom == "":
			return true, &cli.Exit{Code: code}
		case a.abortOnExit && ended.Service() != a.codeFrom:
			return true, fmt.Errorf("%s ended before %s had", ended.Name, a.codeFrom)
		case code != 0 && firstFailure == nil:
			firstFailure = &cli.Exit{Code: code}
		}
	}
	return false, firstFailure
}

// isStep reports whether a service is one that others wait out, so that its end has been judged already.
func isStep(p *plan.Stack, name string) bool {
	return slices.ContainsFunc(p.Services, func(s *plan.Service) bool {
		return slices.ContainsFunc(s.Needs, func(need plan.Need) bool { return need.Service == name && need.Condition == plan.Completed })
	})
}
