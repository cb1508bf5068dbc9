// Command kern-commit makes an image from a box.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sys/unix"

	"kern/kern-build/internal/image"
	"kern/kern-build/internal/layer"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/imagestore"
	"kern/lib/userns"
)

var command = cli.Command{
	Verb:  "commit",
	Usage: "[flags] BOX [IMAGE]",
	About: `Make an image of a box's own, with one more layer for what the box has changed, and
with its command, variables, user and labels. What is in volumes, other mounts and
--secret stays out. When stdout is not a terminal, print one JSON line that names it.`,
	Examples: []string{
		"kern commit dev dev:configured",
		`kern commit -m "add tools" -c 'CMD ["bash"]' -c 'ENV TOKEN=' dev tools`,
	},
}

// A commit is the command line.
type commit struct {
	box             *boxstore.Box
	names, changes  []string
	author, message string
}

func main() {
	actAsWarden()
	cli.Main(run)
}

func run(args []string) error {
	var c commit
	flags := command.Flags()
	flags.StringArrayVarP(&c.changes, "change", "c", nil, "apply a Dockerfile's `INSTRUCTION` that changes no file, such as ENV or CMD")
	flags.StringVarP(&c.message, "message", "m", "", "put `TEXT` in the image's history")
	flags.StringVarP(&c.author, "author", "a", "", "name the image's `AUTHOR`")
	pause := flags.BoolP("pause", "p", true, "freeze a running box meanwhile")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() < 1 || flags.NArg() > 2 {
		return command.UsageError("name a box, and then the image")
	} else if flags.NArg() == 2 {
		name, err := image.ParseName(flags.Arg(1))
		if c.names = []string{name}; err != nil {
			return err
		}
	}
	boxes, err := boxstore.Open()
	if err == nil {
		c.box, err = boxes.Find(flags.Arg(0))
	}
	if err != nil {
		return err
	} else if c.box.Spec.ImageID == "" {
		return fmt.Errorf("box %s was made from %s, which is no stored image, so there is nothing to add a layer to", c.box.Name, c.box.Spec.RootName())
	}

	thaw := func() error { return nil }
	hold := func() (_ struct{}, err error) {
		for {
			if _, err = c.box.Pin(); !errors.Is(err, boxstore.ErrAlive) { // a stopped one cannot start until this ends
				return struct{}{}, err
			} else if !*pause {
				return struct{}{}, nil
			}
			if thaw, err = freeze(boxes, c.box); err == nil || !c.box.HasJustEnded() {
				return struct{}{}, err
			}
		}
	}
	// With the signals passed on, the box is thawed before Ctrl-C ends this.
	options := userns.Options{Inside: c.box.Spec.IDs.Caller, Signals: []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP}}
	err = userns.RunWith(options, hold, func(space userns.Space, _ struct{}) error { return layer.With(space, c.publish) })
	// A box that has ended needs no thaw, but one that is not kept may have lost files before they were copied.
	if thawErr := thaw(); cli.ExitCode(err) == 0 && thawErr != nil && (!c.box.Spec.Durable() || !c.box.HasJustEnded()) {
		err = thawErr
	}
	return err
}

func (c *commit) publish(store *layer.Store) error {
	if store.Space.Key() != c.box.Spec.IDs.Key() {
		return fmt.Errorf("your subordinate ids have changed since box %s was made; restore them to commit it", c.box.Name)
	}
	held, err := store.Use(c.box.Spec.ImageID)
	if err != nil {
		return err
	}
	defer held.File.Close()
	committed, err := image.Read(store, held.Image)
	if err != nil {
		return err
	}
	adopt(committed, &c.box.Spec, store)
	if err := change(committed, c.changes); err != nil {
		return err
	}
	step := imagestore.Step{Created: time.Now()}
	if step.Layer, err = copyChanges(store, c.box, committed.Layers); err != nil {
		return fmt.Errorf("copying the files of box %s: %w", c.box.Name, err)
	}
	committed.Author = cmp.Or(c.author, committed.Author)
	if err := committed.Record(v1.History{CreatedBy: "kern commit", Author: c.author, Comment: c.message}, step); err != nil {
		return err
	}
	line, err := committed.Publish(store, c.names)
	if err != nil {
		return err
	}
	return image.Announce("Committed", line)
}
