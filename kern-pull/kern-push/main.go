// kern-push sends a stored image to a registry.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"kern/kern-pull/internal/credential"
	"kern/kern-pull/internal/progress"
	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/imagename"
	"kern/lib/imagestore"
	"kern/lib/state"
	"kern/lib/userns"
)

var command = cli.Command{
	Verb:  "push",
	Usage: "[flags] [IMAGE] NAME[:TAG]",
	About: "Send the image with this name, or else IMAGE under this name, to the registry that the name is in.\n" +
		"When stdout is not a terminal, print one JSON line with the digest that it has there.",
	Examples: []string{
		"kern push registry.example.com/team/app:1.2",
		"kern push app localhost:5000/app:test",
		"kern push --all-tags registry.example.com/team/app",
	},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	allTags := flags.BoolP("all-tags", "a", false, "send every tag that the store has in the repository")
	quiet := flags.BoolP("quiet", "q", false, "show no progress")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() != 1 && flags.NArg() != 2 {
		return command.UsageError("name one image, and perhaps where it goes")
	}
	ref, target := flags.Arg(0), flags.Arg(flags.NArg()-1)
	name, err := imagename.Parse(target)
	switch {
	case err != nil:
		return err
	case name.Digest != "":
		return fmt.Errorf("an image is pushed to a tag, not to a digest; run 'kern push %s %s:TAG'", ref, name.ShortRepository())
	case *allTags && (flags.NArg() > 1 || strings.HasSuffix(target, ":"+name.Tag)):
		return command.UsageError("--all-tags takes one repository, without a tag")
	case flags.NArg() == 1:
		ref = name.String() // and not the start of an id, which would go to Docker Hub
	}
	findLogin := func() (credential.Login, error) { return credential.Find(name.Repository()) }
	return userns.RunPrepared(idmap.Owner{}, findLogin, func(space userns.Space, login credential.Login) error {
		dir, err := state.Open()
		if err != nil {
			return err
		}
		s := sender{store: imagestore.Open(dir), mapKey: space.Key(), login: login, quiet: *quiet}
		if !*allTags {
			return s.send(ref, name)
		}
		tags, err := s.store.Tags(name.Repository())
		if err == nil && len(tags) == 0 {
			err = fmt.Errorf("no image has a tag in %s; 'kern images' lists them", name.ShortRepository())
		}
		for _, tag := range tags {
			if name.Tag = strings.TrimPrefix(tag.Image, name.Repository()+":"); err == nil {
				err = s.send(tag.Image, name)
			}
		}
		return err
	})
}

// A sender is what the pushes of one command share.
type sender struct {
	store  imagestore.Store
	mapKey string
	login  credential.Login
	quiet  bool
}

func (s sender) send(ref string, name imagename.Name) error {
	found, err := s.store.Find(ref)
	if errors.Is(err, imagestore.ErrNotFound) {
		return fmt.Errorf("%w; 'kern images' lists them, and 'kern push IMAGE %s' sends one under this name", err, name.Short())
	} else if err != nil {
		return err
	}
	line := imagestore.Line{Image: name.String(), ID: found.ID}
	if line.Digest, err = s.push(context.Background(), found, name); err != nil {
		return fmt.Errorf("pushing %s: %w", name.Short(), err)
	}
	if progress.IsTerminal(os.Stdout) {
		_, err = fmt.Printf("Pushed %s (id %s)\nDigest: %s\n", line.Image, imagestore.ShortID(line.ID), line.Digest)
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(line)
}
