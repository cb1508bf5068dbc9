package stack

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"kern/kern-compose/internal/plan"
	"kern/lib/argfile"
	"kern/lib/boxstore"
	"kern/lib/cli"
)

// A task starts one service.
type task struct {
	needs   []plan.Need
	kept    []Member     // boxes that exist, running or not
	missing []*blueprint // boxes to create
	started []Member

	reached map[string]func() error // waits for a condition, once for all who need it
}

type tasks map[string]*task

func tasksOf(members []Member) tasks {
	all := tasks{}
	for service, boxes := range byService(members) {
		all[service] = &task{needs: boxes[0].Needs(), kept: boxes}
	}
	return all
}

// launch starts each service as soon as those that it needs, among the tasks, are as it needs them.
// After a failure it starts no more, and leaves running what runs.
func (s *Stack) launch(ctx context.Context, all tasks) (started []Member, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	order := graph{}
	for name, t := range all {
		order[name], t.reached = nil, map[string]func() error{}
		for _, need := range t.needs {
			order[name] = append(order[name], need.Service)
		}
		for _, condition := range []string{plan.Started, plan.Healthy, plan.Completed} {
			t.reached[condition] = sync.OnceValue(func() error { return s.awaitCondition(ctx, t.started, condition) })
		}
	}
	sorted := order.sorted()
	for i, name := range sorted {
		all[name].needs = slices.DeleteFunc(slices.Clone(all[name].needs), func(need plan.Need) bool { return !slices.Contains(sorted[:i], need.Service) })
	}
	_ = order.walk(func(name string) error { // the first failure is the cause of the rest
		if awaitNeeds(ctx, cancel, name, all); ctx.Err() == nil {
			if err := s.startService(ctx, name, all); err != nil {
				cancel(err)
			}
		}
		return nil
	})
	for _, name := range sorted {
		started = append(started, all[name].started...)
	}
	return started, context.Cause(ctx)
}

func awaitNeeds(ctx context.Context, fail func(error), name string, all tasks) {
	var waiting sync.WaitGroup
	for _, need := range all[name].needs {
		waiting.Go(func() {
			if err := all[need.Service].reached[need.Condition](); err != nil && ctx.Err() == nil && need.Optional {
				cli.Notice("service %s does without %s: %v", name, need.Service, err)
			} else if err != nil {
				fail(fmt.Errorf("service %s cannot start: %w", name, err))
			}
		})
	}
	waiting.Wait()
}

func (s *Stack) startService(ctx context.Context, name string, all tasks) error {
	t, subject := all[name], "service "+name
	started := make([]Member, len(t.kept)+len(t.missing))
	err := sideBySide(len(started), func(i int) (err error) {
		toolSlots <- struct{}{}
		defer func() { <-toolSlots }()
		var event string
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if i >= len(t.kept) {
			started[i], event, err = s.create(subject, t.missing[i-len(t.kept)])
		} else {
			started[i], event, err = s.revive(subject, t.kept[i], isBehind(t.kept[i], t.needs, all))
		}
		if err != nil {
			return err
		}
		if ports := started[i].Spec.Ports; len(ports) > 0 {
			event += " on " + FormatPorts(ports)
		}
		s.report(started[i].Name, event)
		if s.OnStart != nil {
			s.OnStart(started[i])
		}
		return nil
	})
	if err == nil {
		t.started = started
	}
	return err
}

// isBehind reports whether a box began its run before what it must restart with.
func isBehind(m Member, needs []plan.Need, all tasks) bool {
	return slices.ContainsFunc(needs, func(need plan.Need) bool {
		return slices.ContainsFunc(all[need.Service].started, func(needed Member) bool {
			return need.Restart && needed.Spec.Created.After(m.Status.StartedAt) ||
				needed.Name == m.Spec.NetOf && needed.Status.StartedAt.After(m.Status.StartedAt)
		})
	})
}

func (s *Stack) create(subject string, b *blueprint) (m Member, event string, err error) {
	args, err := argfile.New(s.boxArgs(b, slices.Concat([]string{"--detach"}, b.Supervised)))
	if err != nil {
		return m, "", fmt.Errorf("%s: %w", subject, err)
	}
	defer args.Close()
	if err := s.run(subject, "kern-box", []string{"--args", "3"}, args); err != nil {
		return m, "", err
	}
	if event = "started"; b.replaces {
		event = "recreated"
	}
	m, err = s.reread(b.box)
	return m, event, err
}

func (s *Stack) revive(subject string, m Member, behind bool) (_ Member, event string, err error) {
	if m, err = s.reread(m.Spec.ID); err != nil {
		return m, "", err
	}
	switch event = "started"; {
	case m.Status.State == boxstore.Running && !behind:
		return m, "running", nil
	case m.Status.State == boxstore.Running, m.Status.State == boxstore.Restarting: // whose back-off may be a minute
		event, err = "restarted", s.run(subject, "kern-stop", []string{m.Spec.ID})
	}
	if err == nil {
		err = s.run(subject, "kern-start", []string{m.Spec.ID})
	}
	if err == nil {
		m, err = s.reread(m.Spec.ID)
	}
	return m, event, err
}

// Start starts boxes that exist, in the order of their dependencies.
func (s *Stack) Start(ctx context.Context, members []Member) ([]Member, error) {
	return s.launch(ctx, tasksOf(members))
}

// WithNeeds adds to the services those that they depend on.
func WithNeeds(members []Member, services []string) []string {
	return closure(members, services, func(m Member, need plan.Need) (from, to string) { return m.Service(), need.Service })
}

// WithFollowers adds to the services those that are to restart with them.
func WithFollowers(members []Member, services []string) []string {
	return closure(members, services, func(m Member, need plan.Need) (from, to string) {
		if !need.Restart || !m.Status.Alive() {
			return "", ""
		}
		return need.Service, m.Service()
	})
}

func closure(members []Member, services []string, edge func(Member, plan.Need) (from, to string)) []string {
	next := graph{}
	for _, member := range members {
		for _, need := range member.Needs() {
			from, to := edge(member, need)
			next[from] = append(next[from], to)
		}
	}
	services = slices.Clone(services)
	for i := 0; i < len(services); i++ {
		for _, name := range next[services[i]] {
			if !slices.Contains(services, name) {
				services = append(services, name)
			}
		}
	}
	return services
}
