// Command kern-rm removes stopped boxes.
package main

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"kern/kern-box/internal/control"
	"kern/kern-box/internal/verb"
	"kern/lib/boxevent"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/volume"
)

var command = cli.Command{
	Verb:     "rm",
	Usage:    "[-f] [-v] BOX...",
	About:    "Remove stopped boxes, with their files and logs. Their volumes remain.",
	Examples: []string{"kern rm db", "kern rm -f web", "kern rm $(kern ps -aq --filter status=exited)"},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	force := flags.BoolP("force", "f", false, "kill a box that is running, and accept one that is missing or damaged")
	withVolumes := flags.BoolP("volumes", "v", false, "also remove its anonymous volumes")
	refs, err := verb.Some(command, flags, args)
	if err != nil {
		return err
	}
	return verb.Reclaim(func(failures *verb.Failures) (folders []string) {
		store, err := boxstore.Open()
		if failures.Add(err) {
			return nil
		}
		var volumes []string
		for _, ref := range refs {
			folder, anonymous, err := remove(store, ref, *force)
			if *force && errors.Is(err, boxstore.ErrNotFound) || failures.Add(err) {
				continue
			}
			fmt.Println(ref)
			if folders = append(folders, folder); *withVolumes {
				volumes = append(volumes, anonymous...)
			}
		}
		failures.Add(volume.Remove(store.State, volumes, func(_, folder string, err error) {
			if !errors.Is(err, volume.ErrNotFound) && !failures.Add(err) {
				folders = append(folders, folder)
			}
		}))
		return folders
	})
}

func remove(store boxstore.Store, ref string, force bool) (folder string, anonymousVolumes []string, err error) {
	box, err := store.Find(ref)
	if damage, damaged := errors.AsType[*boxstore.DamageError](err); damaged && force {
		folder, err = store.RemoveDamaged(damage)
		return folder, nil, err
	} else if err != nil {
		return "", nil, err
	}
	defer box.Close()
	if force {
		if err := control.Stop(box, unix.SIGKILL, -1); err != nil {
			return "", nil, err
		}
	}
	if folder, err = box.Remove(); errors.Is(err, boxstore.ErrAlive) {
		return "", nil, fmt.Errorf("%w; stop it first, or add --force", err)
	} else if err != nil {
		return "", nil, err
	}
	box.Event(boxevent.Event{Action: "destroy"})
	return folder, box.Spec.AnonymousVolumes(), nil
}
