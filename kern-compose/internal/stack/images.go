package stack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/imagestore"
	"kern/lib/sibling"
)

// ImageOptions are the flags that say where images come from.
type ImageOptions struct {
	Pull           string // if any, in place of each service's policy
	Build, NoBuild bool
	Quiet          bool
	BuildFlags     []string
	BuildArgs      map[string]string
}

// pullsAtOnce is few, since each pull fetches several layers side by side.
const pullsAtOnce = 4

// Fetch pulls and builds what the services' policies ask for.
func (s *Stack) Fetch(p *plan.Stack, o ImageOptions) error {
	services := slices.Concat(p.Bases, p.Services)
	var pulls, builds []*plan.Service
	for _, service := range services {
		if service.Image == "" || service.Image == imagestore.HostImage {
			continue
		}
		_, err := imagestore.Open(s.Store.State).Find(service.Image)
		if err != nil && !errors.Is(err, imagestore.ErrNotFound) {
			return fmt.Errorf("service %s: %w", service.Name, err)
		}
		switch policy, missing, build := cmp.Or(o.Pull, service.Pull), err != nil, service.Build; {
		case build != nil && build.Pullable && !o.Build && (policy == plan.PullAlways || missing && o.NoBuild && policy == plan.PullMissing):
			pulls = append(pulls, service)
		case build != nil && !o.NoBuild && (missing || o.Build || policy == plan.PullBuild):
			builds = append(builds, service)
		case build != nil && missing:
			return fmt.Errorf("service %s: the image %s has not been built; drop --no-build", service.Name, service.Image)
		case isBuilt(service.Image, services):
		case missing && policy == plan.PullNever:
			return fmt.Errorf("service %s: the image %s is not stored, and the policy is never to pull; pull or load it first", service.Name, service.Image)
		case missing || policy == plan.PullAlways:
			pulls = append(pulls, service)
		}
	}
	if err := pull(pulls, o.Quiet); err != nil {
		return err
	}
	return Build(builds, o)
}

func isBuilt(image string, services []*plan.Service) bool {
	return slices.ContainsFunc(services, func(s *plan.Service) bool { return s.Image == image && s.Build != nil })
}

// Pull pulls the image of each service that takes its own from a registry.
func Pull(p *plan.Stack, quiet bool) error {
	return pull(slices.DeleteFunc(slices.Clone(p.Services), func(s *plan.Service) bool {
		if s.Image != "" && isBuilt(s.Image, p.Services) && (s.Pull != plan.PullAlways || s.Build == nil || !s.Build.Pullable) {
			cli.Notice("service %s: its image is built, not pulled", s.Name)
			return true
		}
		return s.Image == "" || s.Pull == plan.PullNever
	}), quiet)
}

func pull(services []*plan.Service, quiet bool) error {
	slices.SortStableFunc(services, func(a, b *plan.Service) int { return strings.Compare(a.Image, b.Image) })
	services = slices.CompactFunc(services, func(a, b *plan.Service) bool { return a.Image == b.Image })
	slots := make(chan struct{}, pullsAtOnce)
	return sideBySide(len(services), func(i int) error {
		slots <- struct{}{}
		defer func() { <-slots }()
		service, cmd := services[i], &exec.Cmd{Args: []string{"kern-pull", "--", services[i].Image}}
		if !quiet {
			cli.Notice("service %s: pulling %s", service.Name, service.Image)
		}
		if len(services) == 1 && !quiet { // the progress of several would overwrite each other
			return runAloud(cmd, "service "+service.Name+": the pull has failed")
		}
		var said strings.Builder
		cmd.Stderr = &said
		if err := runChild(cmd); err != nil || !quiet {
			return relay("service "+service.Name, cmd.Args[0], said.String(), err)
		}
		return nil
	})
}

// Build builds each service's image after those of the services that it needs, which it may start from.
func Build(services []*plan.Service, o ImageOptions) error {
	order, byName := graph{}, map[string]*plan.Service{}
	for _, service := range services {
		if service.Build != nil {
			order[service.Name], byName[service.Name] = slices.Concat(service.Build.After, service.Needed()), service
		}
	}
	for _, name := range order.sorted() {
		if !o.Quiet {
			cli.Notice("service %s: building %s", name, byName[name].Image)
		}
		if err := runAloud(buildCommand(byName[name].Build, o), "service "+name+": the build has failed"); err != nil {
			return err
		}
	}
	return nil
}

// buildCommand passes arguments and secrets in variables, since a command line is public.
func buildCommand(b *plan.Build, o ImageOptions) *exec.Cmd {
	cmd := &exec.Cmd{Args: slices.Concat([]string{"kern-build"}, b.Flags, o.BuildFlags), Env: os.Environ(), Stdin: strings.NewReader(b.Dockerfile)}
	hide := func(value string) (variable string) {
		variable = fmt.Sprint("_KERN_COMPOSE_", len(cmd.Env))
		cmd.Env = append(cmd.Env, variable+"="+value)
		return variable
	}
	args := maps.Clone(b.Args)
	maps.Copy(args, o.BuildArgs)
	for name, value := range args {
		cmd.Args = append(cmd.Args, "--build-arg-env="+name+"="+hide(value))
	}
	for id, content := range b.Secrets {
		cmd.Args = append(cmd.Args, "--secret="+boxspec.JoinFields("id="+id, "env="+hide(content)))
	}
	if o.Quiet {
		cmd.Args = append(cmd.Args, "--quiet")
	}
	cmd.Args = append(cmd.Args, "--", b.Context)
	return cmd
}

// runAloud runs a sibling that shows its own progress and errors.
func runAloud(cmd *exec.Cmd, failure string) error {
	cmd.Stderr = os.Stderr
	err := runChild(cmd)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return errors.New(failure)
	} else if err != nil {
		return fmt.Errorf("%s: %w", failure, err)
	}
	return nil
}

// runChild runs the sibling that Args name, which ends if this program does.
func runChild(cmd *exec.Cmd) (err error) {
	if cmd.Path, err = sibling.Find(cmd.Args[0]); err != nil {
		return err
	}
	runtime.LockOSThread() // the parent-death signal follows the thread
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	return cmd.Run()
}
