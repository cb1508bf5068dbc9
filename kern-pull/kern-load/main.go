// kern-load stores the images of an archive.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"kern/kern-pull/internal/archive"
	"kern/kern-pull/internal/ingest"
	"kern/kern-pull/internal/oci"
	"kern/kern-pull/internal/progress"
	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/imagename"
	"kern/lib/imagestore"
	"kern/lib/userns"
)

var command = cli.Command{
	Verb:  "load",
	Usage: "[-i FILE] [flags]",
	About: "Store the images of a Docker or OCI archive, which may be compressed.\n" +
		"When stdout is not a terminal, print one JSON line for each, as kern-box reads it.",
	Examples: []string{
		"kern load -i app.tar",
		"docker save app:1 | kern load",
		"kern-load -i app.tar.gz | kern-box -- ls /",
	},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	path := flags.StringP("input", "i", "-", "read the archive from `FILE`; - is stdin")
	var platform oci.Platform
	flags.Var(&platform, "platform", "take the image for this platform, not for this machine")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return command.UsageError("unexpected argument %q: give the archive with -i", flags.Arg(0))
	}
	if *path == "-" && progress.IsTerminal(os.Stdin) {
		return command.UsageError("no archive: give one with -i, or pipe it in")
	}
	return userns.Run(idmap.Owner{}, func(space userns.Space) (err error) {
		input, label := os.Stdin, "stdin"
		if *path != "-" {
			label = *path
			if input, err = os.Open(*path); err != nil {
				return fmt.Errorf("%w; give -i an archive that you can read", err)
			}
		}
		return ingest.Run(space, func(session *ingest.Session) error {
			if err := load(context.Background(), session, input, platform); err != nil {
				return fmt.Errorf("loading %s: %w", label, err)
			}
			return nil
		})
	})
}

type namedImage struct {
	*oci.Image
	names []imagestore.Line
}

func load(ctx context.Context, session *ingest.Session, input *os.File, platform oci.Platform) error {
	if info, err := input.Stat(); err == nil && info.IsDir() {
		return errors.New("it is a folder; pack it first, as in 'tar -C DIR -c . | kern load'")
	}
	temp, err := session.Store.TempDir()
	if err != nil {
		return err
	}
	source, err := archive.Open(input, temp)
	if err != nil {
		return err
	}
	entries, err := source.Entries(ctx)
	if err != nil {
		return err
	}
	// Every name and manifest is checked before the first image is stored.
	images, err := resolveAll(ctx, source, entries, platform)
	if err != nil {
		return err
	}
	for _, image := range images {
		// A push would compress plain layers, and so write another manifest anyway.
		record, err := session.Add(ctx, source, image.Image, image.names, image.Compressed)
		if err != nil {
			return err
		}
		line := imagestore.Line{Image: record.ID, ID: record.ID}
		if len(image.names) > 0 {
			line = image.names[0]
		}
		if err := ingest.Announce("Loaded", line, record, platform); err != nil {
			return err
		}
	}
	return nil
}

// resolveAll passes over artifacts, and over images with no name for other platforms, unless there is nothing else.
func resolveAll(ctx context.Context, source oci.Source, entries []archive.Entry, platform oci.Platform) (images []namedImage, err error) {
	var passedOver []error
	for _, entry := range entries {
		image, err := oci.Resolve(ctx, source, entry.Manifest, platform)
		if why, unsuitable := errors.AsType[oci.Unsuitable](err); unsuitable && (why.Artifact || len(entry.Names) == 0) {
			passedOver = append(passedOver, err)
			continue
		} else if err != nil {
			return nil, err
		}
		names, err := parseNames(entry.Names, image.Record.ID)
		if err != nil {
			return nil, err
		}
		images = append(images, namedImage{image, names})
	}
	if len(images) == 0 {
		return nil, passedOver[0]
	} else if len(passedOver) > 0 {
		cli.Notice("passed over %d of the archive's %d entries; of the first: %v", len(passedOver), len(entries), passedOver[0])
	}
	return images, nil
}

func parseNames(texts []string, id string) ([]imagestore.Line, error) {
	var lines []imagestore.Line
	for _, text := range texts {
		name, err := imagename.Parse(text)
		if err == nil {
			err = imagestore.CheckName(name)
		}
		if err != nil {
			return nil, err
		}
		lines = append(lines, imagestore.Line{Image: name.String(), ID: id})
	}
	return lines, nil
}
