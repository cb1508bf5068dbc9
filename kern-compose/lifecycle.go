package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/stack"
	"kern/lib/cli"
)

// defineTimeout returns what gives the flags for kern stop, after parsing.
func defineTimeout(in *invocation) func() []string {
	seconds := in.Int32P("timeout", "t", 0, "kill a box that has not stopped after `SECONDS` (default: its stop_grace_period); -1 for never")
	return func() []string {
		if !in.Changed("timeout") {
			return nil
		}
		return []string{fmt.Sprint("--timeout=", max(*seconds, -1))}
	}
}

// lockMembers locks the stack, and returns its boxes and those of them that the arguments choose.
func lockMembers(in *invocation, orphansToo bool) (s *stack.Stack, all, chosen []stack.Member, err error) {
	if s, err = in.open(); err == nil {
		err = s.Lock()
	}
	if err != nil {
		return nil, nil, nil, err
	}
	all = s.Members()
	// With -p alone, a file that happens to lie here has no say over a stack that is from others.
	if in.Options.Name != "" && len(in.Files) == 0 && len(all) > 0 && !slices.ContainsFunc(all, s.IsFromFiles) {
		s.Files = nil
	}
	if !orphansToo && in.NArg() == 0 {
		if all, err = ownMembers(s, all); err != nil {
			return nil, nil, nil, err
		}
	}
	chosen, err = choose(s, all, in.Args())
	return s, all, chosen, err
}

func down(in *invocation) error {
	volumes := in.BoolP("volumes", "v", false, "also delete the volumes that the stack has created, with their data")
	orphans := in.Bool("remove-orphans", false, "also remove the boxes that other files have made under the stack's name")
	stopFlags := defineTimeout(in)
	err := in.parse("[flags] [SERVICE...]", "Stop the services, each after those that depend on it, and remove their boxes and networks.",
		"kern compose down", "kern compose down -v", "kern compose -p shop down")
	if err != nil {
		return err
	}
	s, _, members, err := lockMembers(in, *orphans)
	if err != nil {
		return err
	}
	defer s.Unlock() // kern rm has the lock too, and may still be deleting files
	var p *plan.Stack
	if *volumes && len(s.Files) > 0 {
		if p, err = load(s, plan.Request{Services: in.Args(), NoDeps: true}); err != nil {
			return err
		}
	} else if *volumes && in.NArg() > 0 {
		return in.command.UsageError("only the stack's files say which volumes are a service's; name them with -f")
	}
	if err := s.Down(members, stopFlags()...); err != nil || !*volumes {
		return err
	}
	return s.RemoveVolumes(p, in.Args(), members)
}

func stop(in *invocation) error {
	stopFlags := defineTimeout(in)
	err := in.parse("[flags] [SERVICE...]", "Stop the services, each after those that depend on it, and keep their boxes.",
		"kern compose stop", "kern compose stop -t 60 db")
	if err != nil {
		return err
	}
	s, _, members, err := lockMembers(in, false)
	if err != nil {
		return err
	}
	return s.Stop(members, stopFlags()...)
}

func start(in *invocation) error {
	var w waiting
	w.define(in)
	err := in.parse("[flags] [SERVICE...]", "Start the boxes that the services have, after those that they depend on.",
		"kern compose start", "kern compose start --wait web")
	if err = cmp.Or(err, w.checkFlags(in)); err != nil {
		return err
	}
	s, all, _, err := lockMembers(in, false)
	if err != nil {
		return err
	}
	members, err := startable(s, all, stack.WithNeeds(all, in.Args()), in.Args())
	if err != nil {
		return err
	}
	return w.around(s, func(ctx context.Context) ([]stack.Member, error) { return s.Start(ctx, members) })
}

func restart(in *invocation) error {
	noDeps := in.Bool("no-deps", false, "leave the services that depend on these with restart: true")
	stopFlags := defineTimeout(in)
	err := in.parse("[flags] [SERVICE...]", "Stop the services and start them again, as they are. It is up that applies changes.",
		"kern compose restart", "kern compose restart web")
	if err != nil {
		return err
	}
	s, all, _, err := lockMembers(in, false)
	if err != nil {
		return err
	}
	services := in.Args()
	if !*noDeps {
		services = stack.WithFollowers(all, services)
	}
	members, err := startable(s, all, services, in.Args())
	if err == nil {
		err = s.Stop(members, stopFlags()...)
	}
	if err == nil {
		_, err = s.Start(context.Background(), members)
	}
	return err
}

// startable returns the boxes of the services, among which each of the named ones must have one.
func startable(s *stack.Stack, all []stack.Member, services, named []string) ([]stack.Member, error) {
	members := stack.Keep(stack.Choose(all, services), func(m stack.Member) bool { return !m.OneOff() })
	if stopped := func(m stack.Member) bool { return !m.Status.Alive() }; len(named) == 0 && len(s.Files) > 0 && slices.ContainsFunc(members, stopped) {
		// A job that was once run by its profile, such as one that empties the database, must not run again unasked.
		p, err := load(s, plan.Request{})
		if err != nil {
			return nil, err
		}
		members = stack.Keep(members, func(m stack.Member) bool {
			left := stopped(m) && p.Find(m.Service()) == nil
			if left {
				cli.Notice("%s stays stopped, since these files and profiles leave out its service; name that to start it", m.Name)
			}
			return !left
		})
	}
	for _, name := range named {
		if len(stack.Choose(members, []string{name})) == 0 {
			return nil, fmt.Errorf("service %s has no box; run 'kern compose up %[1]s'", name)
		}
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("the stack %s has no box; run 'kern compose up'", s.Name)
	}
	return members, nil
}
