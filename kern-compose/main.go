// Command kern-compose runs the services of a compose file.
package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"kern/kern-compose/internal/project"
	"kern/lib/cli"
	"kern/lib/spelling"
)

var command = cli.Command{
	Verb:  "compose",
	Usage: "[FILE...] [flags] ACTION [flags] [SERVICE...]",
	About: `Run the services of a compose.yaml, a docker-compose.yml or a kern-compose.toml.
'kern compose ACTION --help' shows an action's flags.

  up        create what is missing or has changed, and start it
  down      stop and remove the boxes; with -v, the volumes too
  start, stop, restart
  ps        list the stack's boxes
  logs      print what they have written
  exec      run a command in a service's box
  run       run a command in a new box of a service
  build, pull
  config    check the files, and print them as one
  ls        list the stacks
  systemd   print a user unit that starts the stack at boot
  kube      print the stack as Kubernetes manifests`,
	Examples: []string{
		"kern compose up",
		"kern compose -f compose.yaml -f ci.yaml up --exit-code-from tests",
		"kern compose stack.toml down",
		"kern compose exec db psql",
	},
}

var actions = map[string]func(*invocation) error{
	"up": up, "down": down, "start": start, "stop": stop, "restart": restart, "ps": ps, "logs": showLogs, "exec": execIn, "run": runOneOff,
	"build": build, "pull": pull, "config": config, "ls": list, "systemd": systemd, "kube": kube,
}

// An invocation is one action with its arguments, which the action parses once it has defined its flags.
type invocation struct {
	project.Options
	*pflag.FlagSet

	command cli.Command
	shared  *pflag.FlagSet
	args    []string
}

func main() { cli.Main(run) }

func run(args []string) error {
	project.RelayWarnings()
	in := &invocation{shared: command.Flags()}
	in.shared.SetInterspersed(false)
	in.shared.StringArrayVarP(&in.Files, "file", "f", nil, "read `FILE`, or with - stdin; a later one overrides an earlier")
	in.shared.StringVarP(&in.Options.Name, "project-name", "p", "", "call the stack `NAME` (default: as its folder)")
	in.shared.StringVar(&in.Dir, "project-directory", "", "take relative paths from `DIR` (default: the first file's)")
	in.shared.StringArrayVar(&in.EnvFiles, "env-file", nil, "read the variables for ${...} from `FILE` in place of .env")
	in.shared.StringArrayVar(&in.Profiles, "profile", nil, "include the services of the profile `NAME`")
	for {
		if err := command.Parse(in.shared, args); err != nil {
			return err
		} else if in.shared.NArg() == 0 {
			return command.UsageError("say what to do, such as up or down")
		}
		word := in.shared.Arg(0)
		if args = in.shared.Args()[1:]; actions[word] != nil {
			in.command, in.args = cli.Command{Verb: "compose " + word}, args
			in.FlagSet = in.command.Flags()
			return actions[word](in)
		} else if !isFile(word) {
			return noSuchAction(word)
		} else if err := in.shared.Set("file", word); err != nil {
			return err
		}
	}
}

func isFile(word string) bool {
	info, err := os.Stat(word)
	return err == nil && !info.IsDir() || word == project.Stdin || slices.Contains([]string{".yaml", ".yml", ".toml", ".json"}, strings.ToLower(filepath.Ext(word)))
}

// boxVerbs are actions of Docker Compose for which kern's verb of the same name serves.
var boxVerbs = strings.Fields("attach commit cp events kill pause rm stats unpause wait")

func noSuchAction(word string) error {
	if slices.Contains(boxVerbs, word) {
		return fmt.Errorf("there is no action %s; use 'kern %[1]s' on the boxes, which 'kern compose ps -a' lists", word)
	}
	if nearest, ok := spelling.Nearest(word, slices.Sorted(maps.Keys(actions))); ok {
		return fmt.Errorf("%q is neither an action nor a file; did you mean 'kern compose %s'?", word, nearest)
	}
	return command.UsageError("%.80q is neither an action nor a file", word)
}

// parse also takes the flags that choose the stack, except where the action has its own of that name.
func (in *invocation) parse(usage, about string, examples ...string) error {
	in.command.Usage, in.command.About, in.command.Examples = usage, about, examples
	in.shared.VisitAll(func(shared *pflag.Flag) {
		flag := *shared
		if in.ShorthandLookup(flag.Shorthand) != nil {
			flag.Shorthand = ""
		}
		in.AddFlag(&flag)
	})
	return in.command.Parse(in.FlagSet, in.args)
}

// exclusive refuses two flags that contradict each other. Each argument has the names of some that do.
func (in *invocation) exclusive(groups ...string) error {
	for _, group := range groups {
		if given := slices.DeleteFunc(strings.Fields(group), func(name string) bool { return !in.Changed(name) }); len(given) > 1 {
			return in.command.UsageError("choose either --%s or --%s", given[0], given[1])
		}
	}
	return nil
}

func (in *invocation) noArguments() error {
	if in.NArg() > 0 {
		return in.command.UsageError("%s takes no name", in.command.Verb)
	}
	return nil
}
