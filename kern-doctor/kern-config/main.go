// kern-config shows and edits kern.toml, and resolves profiles for kern-box and kern-run.
package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"kern/kern-doctor/internal/config"
	"kern/lib/cli"
	"kern/lib/spelling"
)

var command = cli.Command{
	Verb:  "config",
	Usage: "list|add|rm|setup|resolve [ARGUMENTS]",
	About: "Show and edit the pools and profiles in ~/.config/kern/kern.toml.\n\n" +
		"  list      show them\n" +
		"  add       add one\n" +
		"  rm        remove some\n" +
		"  setup     write a starter file for this host\n" +
		"  resolve   print what some profiles come to, as JSON\n\n" +
		"Each has its own --help.",
	Examples: []string{
		"kern config setup",
		"kern config add vcpu:heavy --cpus 1.5 --memory 512m",
		"kern config list",
	},
}

var resolveCommand = cli.Command{
	Verb:     "config resolve",
	Usage:    "[--config FILE] [--] PROFILE...",
	About:    "Print the limits, disks and devices that the profiles come to on this host, as one line of JSON.\nWhere two set the same limit, the later one wins.",
	Examples: []string{"kern config resolve vcpu:heavy vdisk:scratch"},
}

var actions = map[string]func(args []string) error{"list": list, "add": add, "rm": remove, "setup": setup, "resolve": resolve}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	flags.SetInterspersed(false)
	config.Flag(flags)
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() == 0 {
		return command.UsageError("choose list, add, rm, setup or resolve")
	}
	if action := actions[flags.Arg(0)]; action != nil {
		at := len(args) - flags.NArg()
		return action(slices.Delete(args, at, at+1))
	}
	if near, ok := spelling.Nearest(flags.Arg(0), slices.Sorted(maps.Keys(actions))); ok {
		return fmt.Errorf("unknown action %q; did you mean 'kern config %s'?", flags.Arg(0), near)
	}
	return command.UsageError("unknown action %q", flags.Arg(0))
}

// parse parses an action's flags and --config, and returns what config.Locate does.
func parse(action cli.Command, flags *pflag.FlagSet, args []string) (path string, chosen bool, err error) {
	given := config.Flag(flags)
	if err := action.Parse(flags, args); err != nil {
		return "", false, err
	}
	if flags.Changed("config") && *given == "" {
		return "", false, action.UsageError("--config needs a file")
	}
	return config.Locate(*given)
}

func resolve(args []string) error {
	flags := resolveCommand.Flags()
	path, _, err := parse(resolveCommand, flags, args)
	if err != nil {
		return err
	}
	file, err := config.Load(path)
	if err != nil {
		return err
	}
	profiles, err := file.Resolve(flags.Args())
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(profiles)
}
