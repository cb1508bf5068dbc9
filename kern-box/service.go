package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"kern/kern-box/internal/flagtype"
	"kern/lib/boxlog"
	"kern/lib/boxspec"
	"kern/lib/imagestore"
)

// Docker's defaults.
const (
	defaultStopTimeout   = 10 * time.Second
	defaultProbeTime     = 30 * time.Second
	defaultStartInterval = 5 * time.Second
	defaultRetries       = 3
)

// serviceOptions are the flags that only a supervisor can honour.
type serviceOptions struct {
	restart, healthCmd                            string
	interval, timeout, startPeriod, startInterval flagtype.Duration
	retries                                       int
	noHealthcheck                                 bool
	logOpts                                       []string
}

func (s *serviceOptions) define(f *pflag.FlagSet) {
	f.StringVar(&s.restart, "restart", boxspec.RestartNo, "start it again by `POLICY`: on-failure[:N], always or unless-stopped")
	f.Lookup("restart").NoOptDefVal = boxspec.RestartOnFailure
	f.StringVar(&s.healthCmd, "health-cmd", "", "probe its health with the shell `COMMAND`, or with no shell by [\"CMD\", \"PROGRAM\", ...]")
	f.Var(&s.interval, "health-interval", "wait `TIME` between probes (default 30s)")
	f.Var(&s.timeout, "health-timeout", "fail a probe after `TIME` (default 30s)")
	f.IntVar(&s.retries, "health-retries", 0, "call it unhealthy after `N` failures in a row (default 3)")
	f.Var(&s.startPeriod, "health-start-period", "count no failure in the first `TIME`, until a probe passes")
	f.Var(&s.startInterval, "health-start-interval", "wait at most `TIME` between probes in that period (default 5s)")
	f.BoolVar(&s.noHealthcheck, "no-healthcheck", false, "leave out the image's health check")
	f.Var(flagtype.Many(&s.logOpts), "log-opt", "bound the log with the `OPTION` max-size=20m or max-file=5")
}

// joinRestartPolicy lets a bare --restart take the next word, but only if that is meant as a policy.
func joinRestartPolicy(args []string) []string {
	for i := 0; i+1 < len(args) && args[i] != "--"; i++ {
		policy, _, _ := strings.Cut(args[i+1], ":")
		if _, err := boxspec.ParseRestart(policy); args[i] == "--restart" && err == nil {
			args = slices.Replace(slices.Clone(args), i, i+2, "--restart="+args[i+1])
		}
	}
	return args
}

// checkStrayPolicy is for a command line with too many names, one of which may be a misspelt policy.
func checkStrayPolicy(args, names []string) error {
	for i := 0; i+1 < len(args) && args[i] != "--"; i++ {
		if args[i] == "--restart" && slices.Contains(names, args[i+1]) {
			_, err := boxspec.ParseRestart(args[i+1])
			return err
		}
	}
	return nil
}

func (o *options) fillService(spec *boxspec.Spec) (err error) {
	s := &o.service
	restart, err := boxspec.ParseRestart(s.restart)
	if err != nil {
		return err
	}
	if !o.detach {
		o.flags.Visit(func(flag *pflag.Flag) {
			if strings.HasPrefix(flag.Name, "health-") || flag.Name == "log-opt" || flag.Name == "restart" && restart.Policy != boxspec.RestartNo {
				err = fmt.Errorf("--%s needs a supervisor, which only a detached box has; add -d", flag.Name)
			}
		})
		return err
	}
	switch {
	case o.statusFD != 0:
		return errors.New("--status-fd is for a box in the foreground; with -d use 'kern wait' and 'kern inspect'")
	case o.remove && restart.Policy != boxspec.RestartNo:
		return errors.New("--rm would remove the box that --restart would start again; drop one of the two")
	case o.flags.Changed("health-cmd") && strings.TrimSpace(s.healthCmd) == "":
		return errors.New("--health-cmd is empty; give a command, or --no-healthcheck for none")
	case s.retries < 0:
		return errors.New("--health-retries cannot be negative")
	}
	spec.Service = &boxspec.Service{AutoRemove: o.remove, OpenStdin: o.interactive, Restart: restart}
	spec.Service.Log, err = boxlog.ParseLimits(s.logOpts)
	return err
}

// fillLifecycle fills in what foreground and detached boxes both have.
func (o *options) fillLifecycle(spec *boxspec.Spec) (err error) {
	spec.Created, spec.Init, spec.Timeout, spec.StopTimeout = time.Now().UTC(), o.init, time.Duration(o.timeout), time.Duration(o.stopTimeout)
	if spec.Labels, err = flagtype.ParseLabels(o.labels); err != nil {
		return err
	}
	if o.stopSignal != "" {
		if spec.StopSignal, err = boxspec.ParseSignal(o.stopSignal); err != nil {
			return fmt.Errorf("--stop-signal: %w", err)
		}
	}
	return nil
}

// inherit takes from the image whatever the options leave open.
func (o *options) inherit(spec *boxspec.Spec, image imagestore.Config) (err error) {
	if spec.StopSignal == 0 {
		if spec.StopSignal = unix.SIGTERM; image.StopSignal != "" {
			if spec.StopSignal, err = boxspec.ParseSignal(image.StopSignal); err != nil {
				return fmt.Errorf("the image's STOPSIGNAL: %w; set another with --stop-signal", err)
			}
		}
	}
	if labels := maps.Clone(image.Labels); labels != nil {
		maps.Copy(labels, spec.Labels)
		spec.Labels = labels
	}
	for _, target := range image.Volumes {
		target = path.Join("/", target)
		if !slices.ContainsFunc(spec.Mounts, func(m boxspec.Mount) bool { return m.Target == target }) {
			spec.Mounts = append(spec.Mounts, boxspec.AnonymousVolume(target))
		}
	}
	if spec.Service != nil {
		spec.Service.Health, err = o.service.health(*cmp.Or(image.Healthcheck, &imagestore.Healthcheck{}))
	}
	return err
}

// parseProbe takes only a list that starts with CMD as one, since [ "$X" ] is both JSON and a shell command.
func parseProbe(text string) (test []string) {
	if json.Unmarshal([]byte(text), &test) != nil || len(test) < 2 || test[0] != "CMD" {
		return []string{"CMD-SHELL", text}
	}
	return test
}

func (s *serviceOptions) health(image imagestore.Healthcheck) (*boxspec.Health, error) {
	tuned := s.interval != 0 || s.timeout != 0 || s.retries != 0 || s.startPeriod != 0 || s.startInterval != 0
	test := image.Test
	if s.healthCmd != "" {
		test = parseProbe(s.healthCmd)
	}
	var args []string
	switch {
	case s.noHealthcheck && (tuned || s.healthCmd != ""):
		return nil, errors.New("--no-healthcheck contradicts the --health flags; drop one or the other")
	case s.noHealthcheck || len(test) == 0 || test[0] == "NONE":
		if tuned {
			return nil, errors.New("the --health flags have no probe to apply to, since the image has none; add --health-cmd")
		}
		return nil, nil
	case len(test) > 1 && test[0] == "CMD" && test[1] != "":
		args = test[1:]
	case len(test) > 1 && test[0] == "CMD-SHELL":
		args = append([]string{"/bin/sh", "-c"}, test[1:]...)
	case s.healthCmd != "":
		return nil, fmt.Errorf("--health-cmd %.80q names no program", s.healthCmd)
	default:
		return nil, fmt.Errorf("the image's HEALTHCHECK %.80q is not valid; give --health-cmd or --no-healthcheck", test)
	}
	choose := func(flag flagtype.Duration, image, standard time.Duration) time.Duration {
		return cmp.Or(time.Duration(flag), max(0, image), standard)
	}
	return &boxspec.Health{
		Args:          args,
		Interval:      max(time.Millisecond, choose(s.interval, image.Interval, defaultProbeTime)),
		Timeout:       choose(s.timeout, image.Timeout, defaultProbeTime),
		StartPeriod:   choose(s.startPeriod, image.StartPeriod, 0),
		StartInterval: max(time.Millisecond, choose(s.startInterval, image.StartInterval, defaultStartInterval)),
		Retries:       cmp.Or(s.retries, max(0, image.Retries), defaultRetries),
	}, nil
}
