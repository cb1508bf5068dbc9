// Command kern runs kern-VERB, from its own folder or else from PATH.
package main

import (
	"fmt"
	"os"
	"syscall"

	"kern/lib/cli"
	"kern/lib/sibling"
	"kern/lib/spelling"
	"kern/lib/version"
)

func main() { cli.Main(run) }

func run(args []string) error {
	if len(args) == 0 {
		printHelp()
		return nil
	}
	switch verb, rest := args[0], args[1:]; verb {
	case "--version", "version":
		fmt.Println("kern", version.Number)
		return nil
	case "help", "--help", "-h":
		if len(rest) > 0 && rest[0] != "help" && rest[0] != "--help" {
			return execVerb(rest[0], append(rest[1:], "--help"))
		}
		printHelp()
		return nil
	default:
		return execVerb(verb, rest)
	}
}

func execVerb(verb string, args []string) error {
	path, err := sibling.Find(verbPrefix + verb)
	if !isVerb(verb) || err != nil {
		return unknownVerb(verb, err)
	}
	err = syscall.Exec(path, append([]string{path}, args...), os.Environ())
	return &cli.Exit{Code: cli.ExitCannotExecute, Err: fmt.Errorf("cannot execute %s: %w", path, err)}
}

func unknownVerb(verb string, notFound error) error {
	if isOwnVerb(verb) {
		return notFound
	}
	if nearest, ok := spelling.Nearest(verb, append(installedVerbs(), "help", "--help", "--version")); ok {
		return fmt.Errorf("%q is not a kern verb; did you mean 'kern %s'?", verb, nearest)
	}
	return fmt.Errorf("%q is not a kern verb; see 'kern help'", verb)
}
