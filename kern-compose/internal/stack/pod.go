package stack

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxnet"
	"kern/lib/boxstore"
	"kern/lib/cli"
)

func (s *Stack) podName() string { return plan.Fit(s.Name) }

func (s *Stack) inPod(boxes []*boxstore.Box) (members []Member) {
	for _, box := range boxes {
		if slices.Contains(box.Spec.Net.Pods(), s.podName()) {
			members = append(members, Member{box})
		}
	}
	return members
}

// networksOf are those of the stack's pod that a box in it is on.
func (s *Stack) networksOf(m Member) (names []string) {
	for _, attachment := range m.Spec.Net.Attachments {
		if cmp.Or(attachment.Pod, m.Spec.Net.Pod) == s.podName() {
			names = append(names, attachment.Network)
		}
	}
	return names
}

// A podChange is what it takes to give the stack the networks of its plan.
type podChange struct {
	networks  []boxnet.Network // of the new pod; none if the stack needs none
	replace   bool
	displaced []Member // they must stop, since a pod's networks are fixed for as long as it has a running box
}

func (s *Stack) planPod(wanted []boxnet.Network, boxes []*boxstore.Box) (change podChange, err error) {
	pod, err := boxnet.Read(s.Store.State, s.podName())
	lacks := func(n boxnet.Network) bool {
		return !slices.ContainsFunc(pod.Networks, func(has boxnet.Network) bool {
			return has == boxnet.Network{Name: n.Name, Subnet: cmp.Or(n.Subnet, has.Subnet), Internal: n.Internal, ExternalName: n.ExternalName}
		})
	}
	switch {
	case len(wanted) == 0:
		return change, nil
	case errors.Is(err, boxnet.ErrNotFound):
		return podChange{networks: wanted}, nil
	case err != nil:
		return change, err
	case pod.Stack != s.Name:
		return change, fmt.Errorf("there is a pod %s that is not this stack's; remove it, or give the stack another name with -p", pod.Name)
	case !slices.ContainsFunc(wanted, lacks):
		return change, nil
	}
	members := s.inPod(boxes)
	change = podChange{slices.Clone(wanted), true, Keep(members, func(m Member) bool { return m.Status.Alive() })}
	for _, member := range change.displaced {
		if member.Stack() != s.Name || member.OneOff() {
			return change, fmt.Errorf("the stack's networks have changed, and the box %s is on the old ones; stop it first", member.Name)
		}
	}
	// Boxes that other files have made under the stack's name keep their networks.
	for _, old := range pod.Networks {
		replaced := old.Overlaps(wanted) || slices.ContainsFunc(wanted, func(n boxnet.Network) bool { return n.Name == old.Name || n.ExternalName == old.ExternalName })
		if !replaced && slices.ContainsFunc(members, func(m Member) bool { return slices.Contains(s.networksOf(m), old.Name) }) {
			change.networks = append(change.networks, old)
		}
	}
	return change, nil
}

func (s *Stack) changePod(change podChange) error {
	if len(change.networks) == 0 {
		return nil
	}
	others, _ := boxnet.List(s.Store.State) // no box can join a damaged one
	others = slices.DeleteFunc(others, func(other boxnet.Pod) bool { return other.Name == s.podName() })
	pod, err := boxnet.NewPod(s.podName(), slices.Clone(change.networks), others...)
	if err == nil && change.replace {
		err = boxnet.Remove(s.Store.State, pod.Name)
	}
	if err != nil {
		return err
	}
	pod.Stack = s.Name
	return boxnet.Create(s.Store.State, pod)
}

// canRejoin is for a service that was not chosen, and has been stopped because the networks have changed.
func (s *Stack) canRejoin(m Member, change podChange) bool {
	for _, name := range s.networksOf(m) {
		if !slices.ContainsFunc(change.networks, func(n boxnet.Network) bool { return n.Name == name }) {
			cli.Notice("service %s stays stopped, since its network %s is gone", m.Service(), name)
			return false
		}
	}
	return true
}
