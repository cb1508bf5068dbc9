package stack

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/cli"
)

// UpOptions are the flags of up that choose which boxes are made anew.
type UpOptions struct {
	Recreate      func(service string) bool // if any, chooses services whose boxes are replaced even if they are up to date
	NoRecreate    bool
	RenewVolumes  bool // the recreated ones get new anonymous volumes
	RemoveOrphans bool
	StopFlags     []string

	onlyAdd bool // no box is removed
}

// Up gives the plan's services the boxes that they should have, and starts those. The caller has the lock and the images.
func (s *Stack) Up(ctx context.Context, p *plan.Stack, o UpOptions) ([]Member, error) {
	names, err := s.readAnonymous()
	if err != nil {
		return nil, err
	}
	wanted, err := s.draw(p, names, o)
	if err != nil {
		return nil, err
	}
	boxes := s.boxes()
	existing := s.membersOf(boxes)
	members := Keep(existing, func(m Member) bool { return !m.OneOff() })
	all, missing, leaving := compare(p, wanted, members, o)
	staying := Keep(members, func(m Member) bool { return !slices.Contains(leaving, m) })
	pod, err := s.planPod(p.Networks, boxes)
	if err == nil {
		err = cmp.Or(checkProbes(p), checkNames(missing, leaving, boxes), s.checkVolumes(p), choosePorts(missing, leaving, staying))
	}
	if err != nil {
		return nil, err
	}

	if err := s.writeAnonymous(names); err != nil {
		return nil, err
	} else if err := s.provide(p, missing); err != nil {
		return nil, err
	}
	displaced := Keep(staying, func(m Member) bool { return slices.Contains(pod.displaced, m) })
	if len(displaced) > 0 {
		err = s.stop(slices.Concat(leaving, displaced), o.StopFlags, func(Member) {})
	}
	if err != nil {
		return nil, err
	} else if err := s.remove(leaving, o.StopFlags); err != nil {
		return nil, err
	} else if err := s.changePod(pod); err != nil {
		return nil, err
	}
	if !o.onlyAdd { // another run may be about to make its box
		cli.Report(s.sweepContents(Keep(existing, func(m Member) bool { return !slices.Contains(leaving, m) }), p.Contents))
	}
	for _, member := range leaving {
		if !slices.ContainsFunc(missing, func(b *blueprint) bool { return b.takesPlaceOf(member) }) {
			s.report(member.Name, "removed")
		}
	}
	for name, t := range tasksOf(Keep(displaced, func(m Member) bool { return all[m.Service()] == nil })) {
		if s.canRejoin(t.kept[0], pod) {
			all[name] = t
		}
	}
	return s.launch(ctx, all)
}

// draw returns the boxes that the services should have.
func (s *Stack) draw(p *plan.Stack, names anonymous, o UpOptions) (wanted []*blueprint, err error) {
	services, order, drawn := map[string]*plan.Service{}, graph{}, map[string]*blueprint{}
	for _, service := range p.Services {
		services[service.Name], order[service.Name] = service, service.Needed()
	}
	mountsOf := func(box string) ([]boxspec.Mount, error) {
		if b := drawn[box]; b != nil {
			return b.mounts, nil
		}
		return s.storedMounts(box)
	}
	for _, name := range order.sorted() {
		image, err := s.inspect(services[name])
		if err != nil {
			return nil, err
		}
		for i, box := range services[name].Boxes {
			b := &blueprint{Service: services[name], box: box, number: i + 1, image: image}
			if o.RenewVolumes && o.Recreate(name) {
				delete(names, slot(name, b.number))
			}
			if err := b.settleMounts(names, mountsOf); err != nil {
				return nil, err
			}
			wanted, drawn[box] = append(wanted, b), b
		}
	}
	return wanted, nil
}

func (b *blueprint) takesPlaceOf(m Member) bool {
	return m.Service() == b.Name && m.Number() == b.number
}

// compare sorts the boxes that are wanted, and those that exist, by what is to become of them.
func compare(p *plan.Stack, wanted []*blueprint, members []Member, o UpOptions) (all tasks, missing []*blueprint, leaving []Member) {
	all = tasks{}
	for _, service := range p.Services {
		all[service.Name] = &task{needs: service.Needs}
	}
	existing := byService(members)
	for _, b := range wanted {
		t, hash, forced := all[b.Name], b.hash(), o.Recreate != nil && o.Recreate(b.Name)
		b.replaces = slices.ContainsFunc(existing[b.Name], b.takesPlaceOf)
		current := slices.IndexFunc(existing[b.Name], func(m Member) bool {
			return b.takesPlaceOf(m) && m.Name == m.Spec.Name && !forced && (o.NoRecreate || m.Spec.Labels[hashLabel] == hash)
		})
		if current >= 0 {
			t.kept = append(t.kept, existing[b.Name][current])
		} else {
			t.missing, missing = append(t.missing, b), append(missing, b)
		}
	}
	for _, member := range members {
		switch t, orphan := all[member.Service()], !slices.Contains(p.Declared, member.Service()); {
		case o.onlyAdd:
		case t != nil && !slices.Contains(t.kept, member), orphan && o.RemoveOrphans:
			leaving = append(leaving, member)
		case orphan:
			cli.Notice("the box %s is of a service that the files do not have; --remove-orphans removes it", member.Name)
		}
	}
	return all, missing, leaving
}

func checkProbes(p *plan.Stack) error {
	for _, service := range p.Services {
		for _, need := range service.Needs {
			if needed := p.Find(need.Service); need.Condition == plan.Healthy && !need.Optional && needed != nil && needed.Probe == plan.NoProbe {
				return fmt.Errorf("service %s: depends_on: neither %s nor its image has a health check, so it is never healthy; give it one", service.Name, need.Service)
			}
		}
	}
	return nil
}

// checkNames keeps a new box from taking the name of a stranger.
func checkNames(missing []*blueprint, leaving []Member, boxes []*boxstore.Box) error {
	taken := map[string]bool{}
	for _, box := range boxes {
		taken[box.Name] = !slices.Contains(leaving, Member{box})
	}
	for _, b := range missing {
		if taken[b.box] {
			return fmt.Errorf("service %s: the name %s belongs to another box; remove that with 'kern rm', or change the name", b.Name, b.box)
		}
	}
	return nil
}
