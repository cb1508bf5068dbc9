package main

import (
	"os"
	"slices"
	"strings"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/stack"
)

// loadImages loads the services that the arguments name, and reviews only the keys that start so.
func loadImages(in *invocation, withNeeds bool, keys ...string) (*plan.Stack, error) {
	s, err := in.open()
	if err != nil {
		return nil, err
	}
	p, err := load(s, plan.Request{Services: in.Args(), NoDeps: !withNeeds})
	if err != nil {
		return nil, err
	}
	return p, review(slices.DeleteFunc(p.Problems, func(problem plan.Problem) bool {
		return !slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(problem.Key, key) })
	}), plan.OnHost)
}

func build(in *invocation) error {
	o := stack.ImageOptions{BuildArgs: map[string]string{}}
	args := in.StringArray("build-arg", nil, "give an ARG a value, as `NAME[=VALUE]`; a bare name takes yours")
	in.Bool("no-cache", false, "do every step again")
	in.Bool("pull", false, "pull each base even if it is stored")
	in.String("progress", "auto", "`HOW` to show the steps: auto, tty, plain or quiet")
	in.BoolVarP(&o.Quiet, "quiet", "q", false, "show only a step that fails")
	withNeeds := in.Bool("with-dependencies", false, "also build what the named services depend on")
	if err := in.parse("[flags] [SERVICE...]", "Build the services' images.", "kern compose build", "kern compose build --no-cache web"); err != nil {
		return err
	}
	for _, arg := range *args {
		name, value, given := strings.Cut(arg, "=")
		if !given {
			value, given = os.LookupEnv(name)
		}
		if given {
			o.BuildArgs[name] = value
		}
	}
	p, err := loadImages(in, *withNeeds, "image", "platform", "build")
	if err != nil {
		return err
	}
	o.BuildFlags = in.passOn("no-cache", "pull", "progress")
	return stack.Build(slices.Concat(p.Bases, p.Services), o)
}

func pull(in *invocation) error {
	quiet := in.BoolP("quiet", "q", false, "show only errors")
	withNeeds := in.Bool("include-deps", false, "also pull what the named services depend on")
	if err := in.parse("[flags] [SERVICE...]", "Pull the images of the services that do not build theirs.", "kern compose pull && kern compose up"); err != nil {
		return err
	}
	p, err := loadImages(in, *withNeeds, "image", "platform")
	if err != nil {
		return err
	}
	return stack.Pull(p, *quiet)
}
