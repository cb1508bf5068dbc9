package main

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/stack"
)

type upOptions struct {
	stack.UpOptions
	images stack.ImageOptions
	attendance
	waiting

	request plan.Request
}

// waiting is the flags of up and start that wait for health.
type waiting struct {
	wait    bool
	seconds uint32
}

func (w *waiting) define(in *invocation) {
	in.BoolVar(&w.wait, "wait", false, "return only once every service is healthy")
	in.Uint32Var(&w.seconds, "wait-timeout", 0, "give up waiting, for that or for a dependency, after `SECONDS`")
}

func (w *waiting) checkFlags(in *invocation) error {
	if in.Changed("wait-timeout") && !w.wait {
		return in.command.UsageError("--wait-timeout needs --wait")
	}
	return nil
}

// around starts boxes under the stack's lock, and waits for them without it.
func (w *waiting) around(s *stack.Stack, start func(context.Context) ([]stack.Member, error)) error {
	s.LimitWaiting(time.Duration(w.seconds) * time.Second)
	started, err := start(context.Background())
	if s.Unlock(); err != nil || !w.wait {
		return err
	}
	return s.AwaitReady(context.Background(), started)
}

func parseUp(in *invocation) (*upOptions, error) {
	o := &upOptions{request: plan.Request{Scale: map[string]int{}}}
	in.BoolP("detach", "d", false, "return once the stack is started, as is the default")
	o.waiting.define(in)
	in.BoolVar(&o.attach, "attach", false, "follow the logs, and stop the stack on Ctrl-C")
	in.StringVar(&o.codeFrom, "exit-code-from", "", "attach until `SERVICE` ends or another fails, and exit with its code")
	in.BoolVar(&o.abortOnExit, "abort-on-container-exit", false, "attach until any service ends")
	in.BoolVar(&o.images.Build, "build", false, "build the images even if they exist")
	in.BoolVar(&o.images.NoBuild, "no-build", false, "build no image")
	in.StringVar(&o.images.Pull, "pull", "", "`WHEN` to pull: missing, always or never (default: each service's pull_policy)")
	in.BoolVar(&o.images.Quiet, "quiet-pull", false, "show no progress of pulls and builds")
	force := in.Bool("force-recreate", false, "replace the boxes even if nothing has changed")
	in.BoolVarP(&o.RenewVolumes, "renew-anon-volumes", "V", false, "the same, with new anonymous volumes")
	in.BoolVar(&o.NoRecreate, "no-recreate", false, "replace no box")
	in.BoolVar(&o.request.NoDeps, "no-deps", false, "leave out what the named services depend on")
	in.BoolVar(&o.RemoveOrphans, "remove-orphans", false, "remove the boxes of services that the files do not have")
	scales := in.StringArray("scale", nil, "give a service so many boxes, as `SERVICE=N`")
	stopFlags := defineTimeout(in)
	err := in.parse("[flags] [SERVICE...]", `Pull and build the images that are missing, replace the boxes that are out of date,
and start each service as soon as those that it depends on allow. Volumes are kept.`,
		"kern compose up", "kern compose up --build --wait", "kern compose up --exit-code-from tests")
	if err != nil {
		return nil, err
	}
	err = in.exclusive("detach attach", "detach exit-code-from", "detach abort-on-container-exit", "wait attach", "wait exit-code-from",
		"wait abort-on-container-exit", "build no-build", "no-recreate force-recreate", "no-recreate renew-anon-volumes")
	if err = cmp.Or(err, o.checkFlags(in)); err != nil {
		return nil, err
	} else if !slices.Contains([]string{"", plan.PullMissing, plan.PullAlways, plan.PullNever}, o.images.Pull) {
		return nil, in.command.UsageError("--pull takes missing, always or never")
	} else if in.Changed("exit-code-from") && o.codeFrom == "" {
		return nil, in.command.UsageError("--exit-code-from needs the name of a service")
	}
	for _, text := range *scales {
		name, number, _ := strings.Cut(text, "=")
		count, err := strconv.ParseUint(number, 10, 31)
		if o.request.Scale[name] = int(count); err != nil {
			return nil, in.command.UsageError("--scale %s: write SERVICE=N", text)
		}
	}
	named := in.Args()
	o.request.Services, o.attach = named, o.attach || o.abortOnExit || o.codeFrom != ""
	o.request.Once = o.codeFrom
	o.Recreate = func(name string) bool {
		return (*force || o.RenewVolumes) && (len(named) == 0 || slices.Contains(named, name))
	}
	o.StopFlags = stopFlags()
	return o, nil
}

func up(in *invocation) error {
	o, err := parseUp(in)
	if err != nil {
		return err
	}
	s, err := in.open()
	if err != nil {
		return err
	}
	p, err := load(s, o.request)
	if err != nil {
		return err
	} else if err := review(p.Problems, plan.OnHost); err != nil {
		return err
	} else if err := o.check(p); err != nil {
		return err
	} else if err := s.Fetch(p, o.images); err != nil {
		return err
	} else if err := s.Lock(); err != nil {
		return err
	}
	if o.attach {
		return o.attend(s, p, o.UpOptions)
	}
	return o.around(s, func(ctx context.Context) ([]stack.Member, error) { return s.Up(ctx, p, o.UpOptions) })
}
