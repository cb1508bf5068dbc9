package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/project"
	"kern/kern-compose/internal/stack"
	"kern/lib/cli"
	"kern/lib/sibling"
)

// open is for the actions that use the stack's boxes, volumes or images.
func (in *invocation) open() (*stack.Stack, error) {
	s, err := in.find()
	if err != nil {
		return nil, err
	}
	return s, s.CheckOwner()
}

func (in *invocation) find() (*stack.Stack, error) {
	found, err := project.Find(in.Options)
	if err != nil {
		return nil, err
	}
	return stack.Open(found)
}

// load has kern-stack turn the files into a plan.
func load(s *stack.Stack, request plan.Request) (*plan.Stack, error) {
	if len(s.Files) == 0 {
		return nil, project.ErrNoFile
	}
	path, err := sibling.Find("kern-stack")
	if err != nil {
		return nil, err
	}
	request.Project, request.State = *s.Project, s.Store.State
	encoded, _ := json.Marshal(&request) // of plain values
	cmd := exec.Command(path)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(encoded), os.Stderr
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == cli.ExitFailed {
		return nil, &cli.Exit{Code: cli.ExitFailed}
	} else if err != nil {
		return nil, fmt.Errorf("kern-stack: %w", err)
	}
	p := new(plan.Stack)
	return p, json.Unmarshal(output, p)
}

// review names each problem once, and fails if any is at the level or above it.
func review(problems []plan.Problem, level plan.Level) error {
	var refusals []string
	said := map[plan.Problem]bool{}
	for _, problem := range problems {
		if said[problem] {
			continue
		} else if said[problem] = true; problem.Level >= level {
			refusals = append(refusals, problem.String())
		} else {
			cli.Notice("note: %s", problem)
		}
	}
	for _, refusal := range refusals {
		cli.Notice("%s", refusal)
	}
	if len(refusals) > 0 {
		return &cli.Exit{Code: cli.ExitFailed}
	}
	return nil
}

// choose returns the stack's boxes of the services, or with none all. A name that has no box must be in the files.
func choose(s *stack.Stack, members []stack.Member, services []string) ([]stack.Member, error) {
	known := map[string]bool{}
	for _, member := range members {
		known[member.Service()] = true
	}
	if i := slices.IndexFunc(services, func(name string) bool { return !known[name] }); i >= 0 && len(s.Files) == 0 {
		return nil, plan.NoSuchService(services[i], slices.Sorted(maps.Keys(known)))
	} else if i >= 0 {
		unknown := slices.DeleteFunc(slices.Clone(services), func(name string) bool { return known[name] })
		if _, err := load(s, plan.Request{Services: unknown, NoDeps: true}); err != nil {
			return nil, err
		}
	}
	return stack.Choose(members, services), nil
}

// ownMembers leaves out the boxes that other files have made under the same name, as two files in one folder do,
// unless these files have their services too.
func ownMembers(s *stack.Stack, members []stack.Member) ([]stack.Member, error) {
	if len(s.Files) == 0 || len(stack.Keep(members, s.IsFromFiles)) == len(members) {
		return members, nil
	}
	p, err := load(s, plan.Request{})
	if err != nil {
		return nil, err
	}
	return stack.Keep(members, func(m stack.Member) bool {
		own := s.IsFromFiles(m) || slices.Contains(p.Declared, m.Service())
		if !own {
			cli.Notice("leaving the box %s, which is from %s", m.Name, m.Files())
		}
		return own
	}), nil
}
