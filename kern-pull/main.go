// kern-pull fetches an image from a registry into the store.
package main

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"kern/kern-pull/internal/credential"
	"kern/kern-pull/internal/ingest"
	"kern/kern-pull/internal/oci"
	"kern/kern-pull/internal/registry"
	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/imagename"
	"kern/lib/imagestore"
	"kern/lib/userns"
)

var command = cli.Command{
	Verb:  "pull",
	Usage: "[flags] NAME[:TAG|@DIGEST]",
	About: "Fetch an image from a registry, verify it and unpack it into the store.\n" +
		"When stdout is not a terminal, print one JSON line that names it, as kern-box reads it.",
	Examples: []string{
		"kern pull alpine",
		"kern pull --platform linux/arm64 python:3.12-slim",
		"kern pull --dest ./rootfs localhost:5000/app:1",
		"kern-pull alpine | kern-box dev -- cat /etc/os-release",
	},
}

// A request is a pull, as the command line describes it.
type request struct {
	name     imagename.Name
	platform oci.Platform
	dest     string
	nameless bool
}

func main() { cli.Main(run) }

func run(args []string) (err error) {
	var r request
	flags := command.Flags()
	flags.Var(&r.platform, "platform", "take the image for this platform, not for this machine")
	flags.StringVar(&r.dest, "dest", "", "also copy the image's files into `DIR`, which must be new or empty")
	flags.BoolVar(&r.nameless, "no-name", false, "store the image by its id alone, and leave the name as it is")
	quiet := flags.BoolP("quiet", "q", false, "show no progress")
	owner := flags.String("unpack-as", "", "fetch nothing; unpack a stored image for boxes in which you are `UID:GID`")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	switch {
	case flags.NArg() != 1:
		return command.UsageError("name one image")
	case flags.Changed("unpack-as") && flags.NFlag() > 1:
		return command.UsageError("--unpack-as takes no other flag")
	case flags.Changed("unpack-as"):
		return unpackAs(*owner, flags.Arg(0))
	case flags.Changed("dest") && r.dest == "":
		return command.UsageError("--dest needs a folder")
	}
	if r.name, err = imagename.Parse(flags.Arg(0)); err != nil {
		return err
	}
	if err := imagestore.CheckName(r.name); err != nil {
		return err
	}
	findLogin := func() (credential.Login, error) { return credential.Find(r.name.Repository()) }
	return userns.RunPrepared(idmap.Owner{}, findLogin, func(space userns.Space, login credential.Login) error {
		return ingest.Run(space, func(session *ingest.Session) error {
			session.Quiet = *quiet
			if err := r.pull(context.Background(), session, login); err != nil {
				return fmt.Errorf("pulling %s: %w", r.name.Short(), err)
			}
			return nil
		})
	})
}

func (r request) pull(ctx context.Context, session *ingest.Session, login credential.Login) error {
	if r.dest != "" {
		if err := checkDest(r.dest); err != nil {
			return err
		}
	}
	repository, manifest, err := registry.Open(ctx, r.name, login)
	if err != nil {
		return err
	}
	image, err := oci.Resolve(ctx, repository, manifest, r.platform)
	if err != nil {
		return err
	}
	line := imagestore.Line{Image: r.name.String(), ID: image.Record.ID, Digest: string(digest.FromBytes(manifest))}
	names := []imagestore.Line{line}
	if r.nameless {
		names, line.Image = nil, line.ID
	}
	record, err := session.Add(ctx, repository, image, names, true)
	if err != nil {
		return err
	}
	if r.dest != "" {
		if err := export(session, record, r.dest); err != nil {
			return fmt.Errorf("--dest %s: %w", r.dest, err)
		}
	}
	return ingest.Announce("Pulled", line, record, r.platform)
}

func unpackAs(owner, ref string) error {
	user, group, _ := strings.Cut(owner, ":")
	uid, uidErr := strconv.ParseUint(user, 10, 32)
	gid, gidErr := strconv.ParseUint(group, 10, 32)
	if uidErr != nil || gidErr != nil || max(uid, gid) == math.MaxUint32 {
		return command.UsageError("--unpack-as %q: give two numbers, such as 1000:1000", owner)
	}
	return userns.Run(idmap.Owner{UID: uint32(uid), GID: uint32(gid)}, func(space userns.Space) error {
		return ingest.Run(space, func(session *ingest.Session) error {
			held, err := session.Store.Use(ref)
			if err == nil {
				defer held.File.Close()
				err = session.Unpack(context.Background(), held.Image, nil)
			}
			if err != nil {
				return fmt.Errorf("unpacking %s: %w", ref, err)
			}
			return nil
		})
	})
}
