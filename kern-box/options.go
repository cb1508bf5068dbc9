package main

import (
	"cmp"

	"github.com/spf13/pflag"

	"kern/kern-box/internal/flagtype"
	"kern/kern-box/internal/limitflag"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "box",
	Usage: "[NAME] [flags] [PROFILE...] [-- COMMAND...]",
	About: `Run a command in a new, isolated box. Its root is --image, --rootfs or, with
neither, the image that kern pull names on stdin. What it writes there is thrown
away, unless it is detached: then it is kept until kern rm. It has no network
and no host files unless you ask for them.`,
	Examples: []string{
		"kern box --image host -- echo hello",
		"kern box dev --image alpine -it -- sh",
		"kern box db --image postgres -d --restart always -v data:/var/lib/postgresql --secret ./password",
		"kern box web --image nginx:alpine -d -p 8080:80",
		"kern box train --image alpine --memory 2g vcpu:heavy vdisk:scratch -- ./train.sh",
		"kern pull alpine | kern box dev -- cat /etc/os-release",
		"kern box job --image python:3.12-slim --security-profile untrusted -v ./job:/w -- python3 /w/x.py",
	},
}

// options are the command line, as typed.
type options struct {
	name    string
	command []string

	image, pull, rootfs string
	readOnly            bool
	volumes, tmpfs      []string
	mounts, devices     []string
	shmSize             string

	interactive, terminal               bool
	env, envFiles, groups               []string
	workdir, user, hostname, entrypoint string
	keepID                              bool

	network                       networkOptions
	profile                       string
	privileged                    bool
	capAdd, capDrop, securityOpts []string
	ulimits, sysctls              []string
	limits                        limitflag.Options

	detach, remove, init bool
	labels, secrets      []string
	stopSignal           string
	stopTimeout          flagtype.Grace
	service              serviceOptions

	timeout  flagtype.Duration
	statusFD int
	plan     bool

	flags     *pflag.FlagSet
	usedStdin bool // for the image's line
}

func (o *options) define(f *pflag.FlagSet) {
	f.StringVar(&o.name, "name", "", "call the box `NAME`, as the first word does")
	f.StringVar(&o.image, "image", "", "run the image `REF`; \"host\" is the host's own programs")
	f.StringVar(&o.pull, "pull", "missing", "`WHEN` to pull the image: missing, always or never")
	f.StringVar(&o.rootfs, "rootfs", "", "run the folder `DIR`, which is not changed")
	f.BoolVar(&o.readOnly, "read-only", false, "make the root read-only")
	f.VarP(flagtype.Many(&o.volumes), "volume", "v", "mount a host path or a named volume, as `SRC:DST[:ro]`")
	f.Var(flagtype.Many(&o.mounts), "mount", "the same by `FIELDS`, such as type=bind,source=DIR,target=DST,readonly")
	f.Var(flagtype.Many(&o.secrets), "secret", "show a file in /run/secrets, from memory, as `FILE[:NAME]`")
	f.Var(flagtype.Many(&o.tmpfs), "tmpfs", "mount a folder in memory, as `DST[:size=64m,...]`")
	f.StringVar(&o.shmSize, "shm-size", "", "give /dev/shm the `SIZE` (default 64m)")
	f.Var(flagtype.Many(&o.devices), "device", "grant a device, or a folder of them, as `HOST[:BOX]`")

	f.BoolVarP(&o.interactive, "interactive", "i", false, "pass stdin to the command")
	f.BoolVarP(&o.terminal, "tty", "t", false, "give the command a terminal")
	f.VarP(flagtype.Many(&o.env), "env", "e", "set `NAME[=VALUE]`; a bare name takes your value")
	f.Var(flagtype.Many(&o.envFiles), "env-file", "read variables from `FILE`, one a line")
	f.StringVarP(&o.workdir, "workdir", "w", "", "start in `DIR`, which is created if missing")
	f.StringVarP(&o.user, "user", "u", "", "run as `USER[:GROUP]`, by name or number")
	f.Var(flagtype.Many(&o.groups), "group-add", "also be in `GROUP`, by name or number")
	f.BoolVar(&o.keepID, "keep-id", false, "map you onto the box's user, so that it can write to your volumes")
	f.StringVar(&o.hostname, "hostname", "", "set the host `NAME` (default: the box's name)")
	f.StringVar(&o.entrypoint, "entrypoint", "", "run `PROGRAM` in place of the image's entrypoint and command")

	o.network.define(f)

	f.StringVar(&o.profile, "security-profile", "", "apply the profile `NAME`: untrusted drops all capabilities, makes the root read-only and caps memory")
	f.Var(flagtype.Many(&o.capAdd), "cap-add", "add the capability `NAME`, or ALL")
	f.Var(flagtype.Many(&o.capDrop), "cap-drop", "drop the capability `NAME`, or ALL")
	f.Var(flagtype.Many(&o.securityOpts), "security-opt", "with the `OPTION` no-new-privileges=false, let sudo work")
	f.BoolVar(&o.privileged, "privileged", false, "permit what a box inside this box needs")
	f.Var(flagtype.Many(&o.ulimits), "ulimit", "set a resource limit, as `NAME=SOFT[:HARD]`")
	f.Var(flagtype.Many(&o.sysctls), "sysctl", "set one of the box's kernel settings, as `NAME=VALUE`")

	o.limits.DefineForStart(f)

	f.BoolVarP(&o.detach, "detach", "d", false, "run in the background under a supervisor, and print the box's id")
	f.BoolVar(&o.remove, "rm", false, "remove a detached box when it ends, as one in the foreground always is")
	o.service.define(f)
	f.BoolVar(&o.init, "init", false, "run the command under a PID 1 that reaps orphans and passes signals on")
	f.StringVar(&o.stopSignal, "stop-signal", "", "the `SIGNAL` that kern stop sends (default: the image's, or TERM)")
	f.Var(&o.stopTimeout, "stop-timeout", "the `TIME` that kern stop waits before it kills; -1 for ever")
	f.VarP(flagtype.Many(&o.labels), "label", "l", "set the label `KEY=VALUE`")

	f.Var(&o.timeout, "timeout", "kill the box after `TIME`, such as 30 or 1m30s")
	f.IntVar(&o.statusFD, "status-fd", 0, "write a JSON record of how the box ended to descriptor `N`")
	f.BoolVar(&o.plan, "plan", false, "print the steps and run nothing")
	f.Int(argsFlag, 0, "as the first flag: read more arguments, each ended by NUL, from descriptor `N`, where ps cannot see them")
}

func parseOptions(args []string) (*options, error) {
	args, err := readArgs(args)
	if err != nil {
		return nil, err
	}
	flags := command.Flags()
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "network" {
			name = "net"
		}
		return pflag.NormalizedName(name)
	})
	o := &options{flags: flags, stopTimeout: flagtype.Grace(defaultStopTimeout)}
	o.define(flags)
	if err := command.Parse(flags, joinRestartPolicy(args)); err != nil {
		return nil, err
	}
	words := flags.Args()
	if dash := flags.ArgsLenAtDash(); dash >= 0 {
		words, o.command = words[:dash], words[dash:]
	}
	if words = o.limits.TakeTokens(words); o.name != "" {
		words = append([]string{o.name}, words...)
	}
	if len(words) > 1 {
		return nil, cmp.Or(checkStrayPolicy(args, words),
			command.UsageError("%q follows the box's name %q; put the command after --", words[1], words[0]))
	}
	if len(words) == 1 {
		o.name = words[0]
	}
	if flags.Changed(argsFlag) {
		return nil, command.UsageError("--args N must be the first two words")
	}
	if flags.Changed("status-fd") && o.statusFD < 3 {
		return nil, command.UsageError("--status-fd must be 3 or above, since the workload can write to the others")
	}
	return o, nil
}
