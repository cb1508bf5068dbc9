// kern-tag gives a stored image another name.
package main

import (
	"errors"
	"fmt"
	"strings"

	"kern/lib/cli"
	"kern/lib/imagename"
	"kern/lib/imagestore"
	"kern/lib/state"
)

var command = cli.Command{
	Verb:  "tag",
	Usage: "IMAGE NAME[:TAG]",
	About: "Give a stored image another name. An image that had that name loses it.",
	Examples: []string{
		"kern tag app registry.example.com/team/app:1.2",
		"kern tag 3f57d9401f8d app:previous",
	},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() != 2 {
		return command.UsageError("give an image and its new name")
	}
	name, err := imagename.Parse(flags.Arg(1))
	if err != nil {
		return err
	}
	if name.Digest != "" {
		text, _, _ := strings.Cut(flags.Arg(1), "@")
		return fmt.Errorf("a digest comes from an image's content and cannot be given; name it %s", text)
	}
	if err := imagestore.CheckName(name); err != nil {
		return err
	}
	dir, err := state.Open()
	if err != nil {
		return err
	}
	err = imagestore.Open(dir).Tag(flags.Arg(0), name)
	if errors.Is(err, imagestore.ErrNotFound) {
		return fmt.Errorf("%w; 'kern images' lists them", err)
	}
	return err
}
