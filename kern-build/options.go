package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/containerd/platforms"

	"kern/kern-build/internal/builder"
	"kern/kern-build/internal/image"
	"kern/kern-build/internal/launch"
	"kern/kern-build/internal/progress"
	"kern/lib/boxspec"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "build",
	Usage: "[flags] [CONTEXT]",
	About: `Make an image from a Dockerfile or a Containerfile. CONTEXT is the folder that COPY
reads, by default this one; - is a Dockerfile or a tar archive on stdin. When stdout
is not a terminal, print one JSON line that names the image, as kern-box reads it.`,
	Examples: []string{
		"kern build -t app .",
		"kern build -t app:test -f ci/Dockerfile --target test --build-arg VERSION=1.2",
		"kern build -t app --secret id=npm,src=$HOME/.npmrc .",
		"SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) kern build -t app .",
		"kern-build -q . | kern-box -- ./run-tests",
	},
}

// options are the command line, checked as far as can be without reading a file.
type options struct {
	builder.Options
	file, context     string
	secrets, contexts []string
	progress          string
}

func parseOptions(args []string) (*options, error) {
	o, f := new(options), command.Flags()
	tags := f.StringArrayP("tag", "t", nil, "call the image `NAME[:TAG]`")
	f.StringVarP(&o.file, "file", "f", "", "read `FILE`, or with - stdin (default: the context's Dockerfile or Containerfile)")
	f.StringVar(&o.Target, "target", "", "build the stage `NAME` (default: the last)")
	buildArgs := f.StringArray("build-arg", nil, "give an ARG a value, as `NAME[=VALUE]`; a bare name takes yours")
	hiddenArgs := f.StringArray("build-arg-env", nil, "give an ARG the value of another variable, which ps cannot see, as `NAME=VARIABLE`")
	f.StringArrayVar(&o.secrets, "secret", nil, "offer RUN --mount=type=secret a `SECRET`: id=NAME,src=FILE or id=NAME,env=VARIABLE")
	f.StringArrayVar(&o.contexts, "build-context", nil, "let --from or FROM name a folder or docker-image://IMAGE, as `NAME=SOURCE`")
	labels := f.StringArray("label", nil, "set the label `KEY=VALUE`")
	network := f.String("network", string(launch.Outbound), "the `MODE` of each RUN's network: default (outbound), none or host")
	hosts := f.StringArray("add-host", nil, "add `NAME:ADDRESS` to /etc/hosts; NAME:host-gateway reaches the host's loopback")
	platform := f.String("platform", "", "build for `PLATFORM`, such as linux/arm64")
	f.BoolVar(&o.NoCache, "no-cache", false, "do every step again")
	f.BoolVar(&o.Pull, "pull", false, "pull each base even if it is stored")
	f.StringVar(&o.progress, "progress", string(progress.Auto), "`HOW` to show the steps: auto, tty, plain or quiet")
	quiet := f.BoolP("quiet", "q", false, "show only a step that fails")
	if err := command.Parse(f, args); err != nil {
		return nil, err
	} else if f.NArg() > 1 {
		return nil, command.UsageError("name one context; the image's name goes after -t")
	} else if f.NArg() == 1 && f.Arg(0) == "" || f.Changed("file") && o.file == "" {
		return nil, command.UsageError("the context and -f cannot be empty")
	}
	o.context, o.Network = cmp.Or(f.Arg(0), "."), launch.Network(*network)
	if !slices.Contains([]progress.Mode{progress.Auto, progress.Live, progress.Plain, progress.Quiet}, progress.Mode(o.progress)) {
		return nil, fmt.Errorf("--progress %s: use auto, tty, plain or quiet", o.progress)
	} else if *quiet {
		o.progress = string(progress.Quiet)
	}
	for _, arg := range *hiddenArgs {
		name, variable, _ := strings.Cut(arg, "=")
		value, set := os.LookupEnv(variable)
		if !set {
			return nil, fmt.Errorf("--build-arg-env %s: write NAME=VARIABLE, with a variable that is set", arg)
		}
		*buildArgs = append(*buildArgs, name+"="+value)
	}
	return o, cmp.Or(o.takeNames(*tags), o.takeArgs(*buildArgs), o.takeLabels(*labels), o.takeNetwork(*hosts), o.takePlatform(*platform))
}

func (o *options) takeNames(tags []string) error {
	for _, tag := range tags {
		name, err := image.ParseName(tag)
		if err != nil {
			return fmt.Errorf("-t: %w", err)
		}
		o.Names = append(o.Names, name)
	}
	return nil
}

func (o *options) takeArgs(args []string) error {
	o.Args = map[string]string{}
	for _, arg := range append([]string{builder.EpochVariable}, args...) {
		name, value, given := strings.Cut(arg, "=")
		if name == "" {
			return fmt.Errorf("--build-arg %s: write NAME=VALUE", arg)
		} else if !given {
			value, given = os.LookupEnv(name)
		}
		if given {
			o.Args[name] = value
		}
	}
	return nil
}

func (o *options) takeLabels(labels []string) error {
	o.Labels = map[string]string{}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		if o.Labels[key] = value; key == "" {
			return fmt.Errorf("--label %s: write KEY=VALUE", label)
		}
	}
	return nil
}

func (o *options) takeNetwork(hosts []string) error {
	if !slices.Contains([]launch.Network{launch.Outbound, launch.None, launch.Host}, o.Network) {
		return fmt.Errorf("--network %s: use default, none or host", o.Network)
	}
	for _, text := range hosts {
		host, err := boxspec.ParseHost(text)
		if err != nil {
			return err
		} else if host.Address == boxspec.HostGateway && o.Network == launch.None {
			return fmt.Errorf("--add-host %s needs a network; drop --network none", text)
		}
		o.Hosts = append(o.Hosts, host)
	}
	return nil
}

func (o *options) takePlatform(text string) error {
	if text == "" {
		return nil
	}
	platform, err := platforms.Parse(text)
	if err != nil || platform.OS != "linux" {
		return fmt.Errorf("--platform %s: name one platform of Linux's, such as linux/arm64", text)
	}
	o.Platform = new(platforms.Normalize(platform))
	return nil
}
