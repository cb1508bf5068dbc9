// kern-save writes stored images to an archive.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"kern/kern-pull/internal/outgoing"
	"kern/kern-pull/internal/progress"
	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/imagename"
	"kern/lib/imagestore"
	"kern/lib/state"
	"kern/lib/userns"
)

var command = cli.Command{
	Verb:  "save",
	Usage: "[-o FILE] IMAGE...",
	About: "Write images to one tar archive, which kern, Docker and Podman load.\n" +
		"A name without a tag stands for all the tags of that repository.",
	Examples: []string{
		"kern save -o app.tar app:1",
		"kern save app:1 db:2 | zstd >stack.tar.zst",
		"kern save app:1 | ssh server docker load",
	},
}

var errTerminal = command.UsageError("an archive is not for a terminal: give -o FILE, or redirect the output")

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	path := flags.StringP("output", "o", "-", "write to `FILE`, which changes only if all goes well; - is stdout")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	switch {
	case flags.NArg() == 0:
		return command.UsageError("name at least one image")
	case *path == "":
		return command.UsageError("--output needs a file")
	case *path == "-" && progress.IsTerminal(os.Stdout):
		return errTerminal
	}
	return userns.Run(idmap.Owner{}, func(space userns.Space) error {
		images, err := openAll(flags.Args(), space.Key())
		if err != nil {
			return err
		}
		return writeTo(*path, func(out io.Writer) error { return writeArchive(context.Background(), out, images) })
	})
}

// openAll holds the images for as long as the process lives.
func openAll(refs []string, mapKey string) ([]*outgoing.Image, error) {
	dir, err := state.Open()
	if err != nil {
		return nil, err
	}
	store := imagestore.Open(dir)
	var images []*outgoing.Image
	for _, ref := range refs {
		names, err := find(store, ref)
		if errors.Is(err, imagestore.ErrNotFound) {
			return nil, fmt.Errorf("%w; 'kern images' lists them", err)
		} else if err != nil {
			return nil, err
		}
		for _, name := range names {
			if slices.ContainsFunc(images, func(image *outgoing.Image) bool { return image.Name == name }) {
				continue
			}
			image, err := outgoing.Open(store, name, mapKey)
			if err != nil {
				return nil, fmt.Errorf("saving %s: %w", ref, err)
			}
			images = append(images, image)
		}
	}
	return images, nil
}

// find lists the names that ref stands for. As in Docker, an id or a digest is saved without a name.
func find(store imagestore.Store, ref string) ([]imagestore.Line, error) {
	name, err := imagename.Parse(ref)
	if err == nil && name.Digest == "" && !strings.HasSuffix(ref, ":"+name.Tag) {
		if tags, err := store.Tags(name.Repository()); err != nil || len(tags) > 0 {
			return tags, err
		}
	}
	line, err := store.Find(ref)
	if name.Digest != "" {
		line.Image = ""
	}
	return []imagestore.Line{line}, err
}
