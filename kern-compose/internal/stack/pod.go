package stack

import (
	"errors"
	"fmt"
	"slices"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxnet"
	"kern/lib/boxstore"
)

func inPod(boxes []*boxstore.Box, pod string) (members []Member) {
	for _, box := range boxes {
		if box.Spec.Net != nil && box.Spec.Net.Pod == pod {
			members = append(members, Member{box})
		}
	}
	return members
}

// A podChange is what it takes to give the stack the networks of its plan.
type podChange struct {
	create, replace bool
	displaced       []Member // they must stop, since a pod's networks are fixed for as long as it has a running box
}

func (s *Stack) planPod(networks []boxnet.Network, boxes []*boxstore.Box) (change podChange, err error) {
	pod, err := boxnet.Read(s.Store.State, plan.Fit(s.Name))
	switch {
	case len(networks) == 0:
		return change, nil
	case errors.Is(err, boxnet.ErrNotFound):
		return podChange{create: true}, nil
	case err != nil:
		return change, err
	case pod.Stack != s.Name:
		return change, fmt.Errorf("there is a pod %s that is not this stack's; remove it, or give the stack another name with -p", pod.Name)
	case slices.Equal(pod.Networks, networks):
		return change, nil
	}
	change = podChange{true, true, Keep(inPod(boxes, pod.Name), func(m Member) bool { return m.Status.Alive() })}
	for _, member := range change.displaced {
		if member.Stack() != s.Name || member.OneOff() {
			return change, fmt.Errorf("the stack's networks have changed, and the box %s is on the old ones; stop it first", member.Name)
		}
	}
	return change, nil
}

func (s *Stack) changePod(change podChange, networks []boxnet.Network) error {
	if change.replace {
		if err := boxnet.Remove(s.Store.State, plan.Fit(s.Name)); err != nil {
			return err
		}
	} else if !change.create {
		return nil
	}
	pod, err := boxnet.NewPod(plan.Fit(s.Name), networks)
	if err != nil {
		return err
	}
	pod.Stack = s.Name
	return boxnet.Create(s.Store.State, pod)
}
