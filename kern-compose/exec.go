package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/mattn/go-shellwords"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/stack"
	"kern/lib/boxspec"
	"kern/lib/cli"
)

// defineProcess defines the flags that exec and run share. It returns what gives them as kern exec and kern box take them.
func defineProcess(in *invocation) func() []string {
	in.SetInterspersed(false)
	in.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "no-TTY" { // as Docker long spelt it
			name = "no-tty"
		}
		return pflag.NormalizedName(name)
	})
	noTerminal := in.BoolP("no-tty", "T", false, "give the command no terminal")
	terminal := in.BoolP("tty", "t", false, "give it one even if kern's stdin or stdout is none")
	interactive := in.BoolP("interactive", "i", true, "pass stdin to the command")
	in.StringArrayP("env", "e", nil, "set `NAME[=VALUE]`; a bare name takes your value")
	in.StringP("user", "u", "", "run as `USER[:GROUP]`, by name or number")
	in.StringP("workdir", "w", "", "start in `DIR`")
	return func() []string {
		onTerminal := term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
		flags := []string{fmt.Sprint("--interactive=", *interactive), fmt.Sprint("--tty=", !*noTerminal && (*terminal || onTerminal))}
		return append(flags, in.passOn("env", "user", "workdir")...)
	}
}

// passOn returns those of the flags that were given, for a sibling that spells them alike.
func (in *invocation) passOn(names ...string) (flags []string) {
	for _, name := range names {
		if !in.Changed(name) {
			continue
		}
		values := []string{in.Lookup(name).Value.String()}
		if list, isList := in.Lookup(name).Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		for _, value := range values {
			flags = append(flags, "--"+name+"="+value)
		}
	}
	return flags
}

// commandWords are those after the service's name.
func (in *invocation) commandWords() []string {
	if in.Arg(1) == "--" {
		return in.Args()[2:]
	}
	return in.Args()[min(1, in.NArg()):]
}

func execIn(in *invocation) error {
	processFlags := defineProcess(in)
	index := in.Int("index", 0, "use the service's box number `N` (default: the first that runs)")
	err := in.parse("[flags] SERVICE COMMAND...", "Run a command in a service's box, on a terminal if you are on one.",
		"kern compose exec web sh", "kern compose exec -T -u postgres db pg_dumpall >backup.sql")
	if err != nil {
		return err
	} else if len(in.commandWords()) == 0 {
		return in.command.UsageError("name a service and a command")
	}
	s, err := in.open()
	if err != nil {
		return err
	}
	members, err := choose(s, s.Members(), in.Args()[:1])
	if err != nil {
		return err
	}
	members = stack.Keep(members, func(m stack.Member) bool {
		return !m.OneOff() && m.Status.Alive() && (*index == 0 || m.Number() == *index)
	})
	if len(members) == 0 && *index != 0 {
		return fmt.Errorf("service %s has no running box number %d; 'kern compose ps' lists them", in.Arg(0), *index)
	} else if len(members) == 0 {
		return fmt.Errorf("service %s is not running; start it with 'kern compose up', or use 'kern compose run'", in.Arg(0))
	}
	return stack.Become("kern-exec", slices.Concat(processFlags(), []string{members[0].Spec.ID, "--"}, in.commandWords())...)
}

func runOneOff(in *invocation) error {
	var o stack.OneOff
	var images stack.ImageOptions
	processFlags := defineProcess(in)
	remove := in.Bool("rm", false, "remove a detached box when it ends, as one in the foreground always is")
	detach := in.BoolP("detach", "d", false, "run in the background, and print the box's id")
	in.StringVar(&o.Name, "name", "", "call the box `NAME`")
	entrypoint := in.String("entrypoint", "", "run `PROGRAM`, split as by a shell, in place of the entrypoint and the command")
	volumes := in.StringArrayP("volume", "v", nil, "also mount `SRC:DST[:ro]`")
	in.StringArrayP("publish", "p", nil, "publish a port, as `[IP:]HOST:BOX`")
	in.StringArrayP("label", "l", nil, "set the label `KEY=VALUE`")
	in.BoolVarP(&o.Ports, "service-ports", "P", false, "publish the service's ports")
	in.BoolVar(&o.Aliases, "use-aliases", false, "answer to the service's names")
	noDeps := in.Bool("no-deps", false, "do not start what the service depends on")
	in.BoolVar(&images.Build, "build", false, "build the images even if they exist")
	err := in.parse("[flags] SERVICE [COMMAND...]", "Start what a service depends on, and run a command in a new box like the service's.",
		"kern compose run --rm web ./manage.py migrate", "kern compose run -T --no-deps -e CI=1 web make test")
	if err != nil {
		return err
	} else if in.NArg() == 0 {
		return in.command.UsageError("name a service")
	}
	if o.Name != "" && !*remove && !*detach { // a name is given to use the box afterwards, as with cp
		cli.Notice("note: the box %s goes when its command ends; to keep it, use -d and 'kern wait %[1]s'", o.Name)
	}
	if o.Flags = append(processFlags(), in.passOn("rm", "detach", "publish", "label")...); len(in.commandWords()) > 0 {
		o.Command = in.commandWords()
	}
	if in.Changed("entrypoint") {
		words, err := shellwords.Parse(*entrypoint)
		if o.Entrypoint = append([]string{}, words...); err != nil {
			return fmt.Errorf("--entrypoint: %w", err)
		}
	}
	for _, text := range *volumes {
		mount, err := boxspec.ParseVolume(text)
		if err != nil {
			return err
		} else if mount.Anonymous {
			mount.Volume = ""
		}
		o.Mounts = append(o.Mounts, mount)
	}
	s, err := in.open()
	if err != nil {
		return err
	}
	name := in.Arg(0)
	p, err := load(s, plan.Request{Services: []string{name}, NoDeps: *noDeps, Scale: map[string]int{name: 1}})
	if err != nil {
		return err
	}
	problems := slices.DeleteFunc(p.Problems, func(p plan.Problem) bool { return p.Name == name && p.Key == "ports" && !o.Ports })
	s.Report = os.Stderr
	if err := review(problems, plan.OnHost); err != nil {
		return err
	} else if err := s.Fetch(p, images); err != nil {
		return err
	} else if err := s.Lock(); err != nil {
		return err
	}
	return s.Run(context.Background(), p, p.Find(name), o)
}
