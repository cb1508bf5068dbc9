// kern-logout forgets the credentials for a registry.
package main

import (
	"fmt"

	"kern/kern-pull/internal/credential"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:     "logout",
	Usage:    "[REGISTRY]",
	About:    "Remove the credentials for a registry, by default Docker Hub, from every file and helper that kern reads.",
	Examples: []string{"kern logout registry.example.com"},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() > 1 {
		return command.UsageError("name at most one registry")
	}
	host, err := credential.ParseRegistry(append(flags.Args(), credential.Hub)[0])
	if err != nil {
		return err
	}
	found, failures := credential.Forget(host)
	for _, failure := range failures {
		cli.Notice("%v", failure)
	}
	switch {
	case len(failures) > 0:
		return &cli.Exit{Code: cli.ExitFailed}
	case found:
		_, err = fmt.Println("Logged out of", host)
	default:
		_, err = fmt.Println("Not logged in to", host)
	}
	return err
}
