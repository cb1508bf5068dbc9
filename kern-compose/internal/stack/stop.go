package stack

import (
	"errors"
	"os"
	"slices"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxnet"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/volume"
)

// Stop stops each service after those that depend on it. flags are for kern stop.
func (s *Stack) Stop(members []Member, flags ...string) error {
	return s.stop(members, flags, func(m Member) { s.report(m.Name, "stopped") })
}

func (s *Stack) stop(members []Member, flags []string, stopped func(Member)) error {
	services, order := byService(members), graph{}
	for name := range services {
		order[name] = nil
	}
	for _, member := range members {
		for _, need := range member.Needs() {
			if services[need.Service] != nil {
				order[need.Service] = append(order[need.Service], member.Service())
			}
		}
	}
	return order.walk(func(name string) error {
		alive := Keep(services[name], func(m Member) bool { return m.Status.Alive() })
		if len(alive) == 0 {
			return nil
		}
		err := s.run("service "+name, "kern-stop", slices.Concat(flags, ids(alive)))
		if err != nil && slices.ContainsFunc(alive, s.lives) { // a one-off that has just gone is no failure
			return err
		}
		for _, member := range alive {
			stopped(member)
		}
		return nil
	})
}

func (s *Stack) lives(m Member) bool {
	m, err := s.reread(m.Spec.ID)
	return !errors.Is(err, boxstore.ErrNotFound) && (err != nil || m.Status.Alive())
}

// Kill ends the boxes at once, also while another command is stopping them.
func (s *Stack) Kill(members []Member) error {
	if len(members) == 0 {
		return nil
	}
	return s.run("stack "+s.Name, "kern-stop", append([]string{"--signal=KILL"}, ids(members)...))
}

// remove stops boxes in good order and removes them. Their volumes remain.
func (s *Stack) remove(members []Member, stopFlags []string) error {
	if err := s.stop(members, stopFlags, func(Member) {}); err != nil || len(members) == 0 {
		return err
	}
	return s.discard(members)
}

// Down removes the boxes and, with the stack's last, its pod and its folder.
func (s *Stack) Down(members []Member, stopFlags ...string) error {
	if err := s.remove(members, stopFlags); err != nil {
		return err
	}
	for _, member := range members {
		s.report(member.Name, "removed")
	}
	boxes := s.boxes()
	if staying := s.membersOf(boxes); len(staying) > 0 {
		return errors.Join(s.forgetAnonymous(members), s.sweepContents(staying, nil))
	}
	if err := os.RemoveAll(s.folder()); err != nil {
		return err
	}
	if pod, err := boxnet.Read(s.Store.State, s.podName()); err != nil || pod.Stack != s.Name {
		return nil
	} else if guests := s.inPod(boxes); len(guests) > 0 {
		cli.Notice("pod %s stays, since the box %s is in it", pod.Name, guests[0].Name)
		return nil
	}
	return boxnet.Remove(s.Store.State, s.podName())
}

// RemoveVolumes removes those that the stack has made for the services, or with none for any, and that no box has.
// The plan, if there is one, spares the named volumes that it lacks or calls external, and the anonymous ones of other files.
func (s *Stack) RemoveVolumes(p *plan.Stack, services []string, removed []Member) error {
	volumes, err := volume.List(s.Store.State)
	if err != nil {
		return err
	}
	users, err := volume.Users(s.Store.State)
	if err != nil {
		return err
	}
	declared := func(v volume.Volume) bool {
		return p == nil || slices.ContainsFunc(p.Volumes, func(d plan.Volume) bool {
			return d.Name == v.Name && !d.External && (len(services) == 0 || d.Used)
		})
	}
	var names, ofOneOffs []string
	for _, member := range removed { // kern box has made these, with no labels
		ofOneOffs = append(ofOneOffs, member.Spec.AnonymousVolumes()...)
	}
	var failure error
	for _, v := range volumes {
		own := v.Labels[ProjectLabel] == s.Name
		switch {
		case slices.Contains(ofOneOffs, v.Name) && len(users[v.Name]) == 0:
			names = append(names, v.Name)
		case v.Anonymous && (!own || len(services) > 0 && !slices.Contains(services, v.Labels[ServiceLabel])):
		case v.Anonymous && p != nil && v.Labels[filesLabel] != s.files() && !slices.Contains(p.Declared, v.Labels[ServiceLabel]):
		case !v.Anonymous && (!declared(v) || p == nil && !own):
		case !own:
			cli.Notice("volume %s stays, since this stack did not create it; 'kern volume rm' removes it", v.Name)
		case len(users[v.Name]) > 0 && len(services) > 0:
			cli.Notice("volume %s stays, since the box %s has it", v.Name, users[v.Name][0])
		case len(users[v.Name]) > 0:
			failure = allOf([]error{failure, &volume.InUseError{Name: v.Name, Boxes: users[v.Name]}})
		default:
			names = append(names, v.Name)
		}
	}
	if len(names) == 0 {
		return failure
	}
	if err := s.run("stack "+s.Name, "kern-volume", append([]string{"rm", "--force"}, names...)); err != nil {
		return err
	}
	for _, name := range names {
		s.report("volume "+name, "removed")
	}
	return failure
}
