// kern-login checks a password with a registry, and stores it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"kern/kern-pull/internal/credential"
	"kern/kern-pull/internal/progress"
	"kern/kern-pull/internal/registry"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "login",
	Usage: "[-u NAME] [--password-stdin] [REGISTRY]",
	About: "Check a user name and a password or token with a registry, by default Docker Hub,\n" +
		"and store them where kern, Docker and Podman all find them.",
	Examples: []string{
		"kern login registry.example.com",
		"kern login -u ci --password-stdin ghcr.io <token.txt",
	},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	username := flags.StringP("username", "u", "", "log in as `NAME`")
	fromStdin := flags.Bool("password-stdin", false, "read the password from stdin")
	// Defined only to be refused, since the error for an unknown flag would quote it.
	flags.StringP("password", "p", "", "")
	flags.Lookup("password").Hidden = true
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	switch {
	case flags.Changed("password"):
		return command.UsageError("other users can read a command line, so there is no --password: pipe it to --password-stdin")
	case flags.NArg() > 1:
		return command.UsageError("name at most one registry")
	case *fromStdin && *username == "":
		return command.UsageError("--password-stdin needs a name, given with -u")
	}
	host, err := credential.ParseRegistry(append(flags.Args(), credential.Hub)[0])
	if err != nil {
		return err
	}
	place, err := credential.PlaceFor(host)
	if err != nil {
		return err
	}
	if !flags.Changed("username") {
		if done, err := reuse(host); done || err != nil {
			return err
		}
	}
	var password string
	switch {
	case *fromStdin:
		password, err = readPassword(os.Stdin)
	case progress.IsTerminal(os.Stdin):
		password, err = prompt(username)
	default:
		err = command.UsageError("there is no terminal to ask on: give -u NAME, and pipe the password to --password-stdin")
	}
	if err != nil {
		return err
	}
	return login(host, place, *username, password)
}

// reuse reports whether the registry still takes the stored login. One that cannot be read is about to be replaced.
func reuse(host string) (bool, error) {
	stored, _ := credential.Find(host)
	if stored.Password == "" {
		return false, nil
	}
	accepted, err := registry.CheckLogin(context.Background(), host, stored.Username, stored.Password)
	if accepted {
		_, err = fmt.Printf("Already logged in to %s as %s\n", host, cli.Printable(stored.Username))
	} else if err == nil {
		cli.Notice("%s no longer takes the password of %s from %s", host, stored.Username, stored.File)
	}
	return accepted, err
}

func login(host string, place credential.Place, username, password string) error {
	switch {
	case username == "" || strings.Contains(username, ":"):
		return errors.New("the user name must not be empty or hold a colon")
	case password == "":
		return errors.New("the password is empty")
	}
	accepted, err := registry.CheckLogin(context.Background(), host, username, password)
	if err != nil {
		return fmt.Errorf("logging in to %s: %w", host, err)
	} else if !accepted {
		return fmt.Errorf("%s refuses that password for %s; check both, and whether it wants an access token instead", host, username)
	}
	if err := place.Keep(username, password); err != nil {
		return err
	}
	if len(place.Narrower) > 0 {
		cli.Notice("you still have a separate login for %s; to use this one there too, run 'kern logout %s' and log in again", strings.Join(place.Narrower, ", "), host)
	}
	if place.Helper == "" {
		cli.Notice("the password is stored unencrypted in %s, which only you can read; to use a keyring, name a helper there as \"credsStore\"", place.File)
	}
	_, err = fmt.Printf("Logged in to %s as %s\n", host, cli.Printable(username))
	return err
}
