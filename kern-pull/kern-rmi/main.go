// kern-rmi removes images from the store.
package main

import (
	"errors"
	"fmt"

	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/imagestore"
	"kern/lib/state"
	"kern/lib/userns"
)

var command = cli.Command{
	Verb:  "rmi",
	Usage: "[-f] [--dangling] [IMAGE...]",
	About: "Remove images, by name, by id or by the start of an id.\n" +
		"An image goes with its last name. Layers that other images share remain.",
	Examples: []string{
		"kern rmi alpine python:3.12-slim",
		"kern rmi 3f57d9401f8d",
		"kern rmi --dangling",
		"kern rmi -f $(kern images -q)",
	},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	force := flags.BoolP("force", "f", false, "remove an id that has several names, take the name off an image in use, and accept a missing image")
	dangling := flags.Bool("dangling", false, "remove every image that has no name and that no box uses")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() == 0 && !*dangling {
		return command.UsageError("name at least one image, or give --dangling")
	}
	return userns.Run(idmap.Owner{}, func(userns.Space) error {
		dir, err := state.Open()
		if err != nil {
			return err
		}
		images := imagestore.Open(dir)
		images.ReleaseReserve()
		store, err := images.Write(func(err error) { cli.Notice("%v", err) })
		if err != nil {
			return err
		}
		removals, err := store.Remove(flags.Args(), *force)
		if *dangling && err == nil {
			var more []imagestore.Removal
			more, err = store.RemoveDangling()
			removals = append(removals, more...)
		}
		var outcome error
		for _, removal := range removals {
			if err := report(removal, *force); err != nil {
				cli.Notice("%v", err)
				outcome = &cli.Exit{Code: cli.ExitFailed}
			}
		}
		if err := errors.Join(err, store.Sweep(), store.Close()); err != nil {
			return err
		}
		return outcome
	})
}

func report(removal imagestore.Removal, force bool) error {
	switch err := removal.Err; {
	case errors.Is(err, imagestore.ErrNotFound) && force:
		return nil
	case errors.Is(err, imagestore.ErrNotFound):
		return fmt.Errorf("%w; 'kern images' lists them", err)
	case err != nil:
		return err
	}
	for _, name := range removal.Untagged {
		fmt.Println("Untagged:", cli.Printable(name))
	}
	if removal.Deleted != "" {
		fmt.Println("Deleted:", removal.Deleted)
	}
	return nil
}
