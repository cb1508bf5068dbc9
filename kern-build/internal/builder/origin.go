package builder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/containerd/platforms"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/kern-build/internal/image"
	"kern/kern-build/internal/layer"
	"kern/kern-build/internal/source"
	"kern/lib/imagestore"
)

// loadImage returns a base, which it pulls if need be. Any platform will do if that is nil.
func (b *Builder) loadImage(ref string, platform *v1.Platform, output io.Writer) (*image.Image, error) {
	wanted := hostPlatform()
	if platform != nil {
		wanted = *platform
	}
	switch ref {
	case "scratch":
		return image.Scratch(wanted), nil
	case imagestore.HostImage:
		return nil, errors.New("the image host is this machine's own programs, which cannot be part of an image")
	}
	return b.images.Do(fmt.Sprint(ref, platform), func() (*image.Image, error) {
		held, err := b.hold(ref)
		if err != nil && !errors.Is(err, imagestore.ErrNotFound) {
			return nil, err
		}
		if held == nil || b.Pull || platform != nil && !isFor(held, wanted) {
			if held, err = b.pull(ref, platform, output); err != nil {
				return nil, err
			}
		}
		if !b.Store.Unpacked(held.Image, b.Store.Space.Key()) {
			if _, err := b.runPull(output, "--unpack-as", "0:0", held.ID); err != nil {
				return nil, err
			}
		}
		return image.Read(b.Store, held.Image)
	})
}

func isFor(held *imagestore.Held, wanted v1.Platform) bool {
	has, err := platforms.Parse(held.Platform)
	return err == nil && platforms.OnlyStrict(wanted).Match(has)
}

// hold keeps an image from being removed until the build ends.
func (b *Builder) hold(ref string) (*imagestore.Held, error) {
	held, err := b.Store.Use(ref)
	if err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.held = append(b.held, held)
	}
	return held, err
}

func (b *Builder) pull(ref string, platform *v1.Platform, output io.Writer) (*imagestore.Held, error) {
	var args []string
	if platform != nil {
		args = append(args, "--platform", platforms.Format(*platform))
		// The name must go on meaning an image that runs here.
		if !platforms.OnlyStrict(hostPlatform()).Match(*platform) {
			args = append(args, "--no-name")
		}
	}
	fmt.Fprintln(output, "pulling", ref)
	printed, err := b.runPull(output, append(args, "--", ref)...)
	var line imagestore.Line
	if err == nil {
		err = json.Unmarshal(printed, &line)
	}
	if err != nil {
		return nil, err
	}
	held, err := b.hold(line.ID)
	if errors.Is(err, imagestore.ErrNotFound) { // removed in that moment
		return b.pull(ref, platform, output)
	}
	return held, err
}

// runPull makes kern-pull's last words the error.
func (b *Builder) runPull(output io.Writer, args ...string) ([]byte, error) {
	var said strings.Builder
	printed, err := b.Launcher.Pull(b.ctx, &said, args...)
	messages := said.String()
	if at := strings.LastIndex("\n"+messages, "\nkern: "); err != nil && b.ctx.Err() == nil && at >= 0 {
		message, hint, _ := strings.Cut(messages[at+len("kern: "):], "\n")
		messages, err = messages[:at]+hint, errors.New(message)
	}
	_, _ = io.WriteString(output, messages) // a display does not fail
	return printed, err
}

// A supply is the files that --from names: a folder, or else layers.
type supply struct {
	name   string
	folder *source.Root
	layers layer.Stack
}

// findSupply takes the value of --from, which is empty for the context.
func (s *stage) findSupply(name string, output io.Writer) (supply, error) {
	if name == "" {
		if s.Context == nil {
			return supply{}, errors.New("a Dockerfile on stdin has no context; use -f - and name a folder")
		}
		return supply{folder: s.Context}, nil
	} else if folder := s.Named[ContextName(name)].Folder; folder != nil {
		return supply{folder: folder}, nil
	}
	from, err := s.findOrigin(name)
	var found *image.Image
	if from.stage != nil {
		found, err = s.await(from.stage)
		name = "the stage " + name
	} else if err == nil {
		found, err = s.loadImage(from.image, s.Options.Platform, output)
		name = "the image " + name
	}
	if err != nil {
		return supply{}, err
	}
	return supply{name: name, layers: found.Layers}, nil
}

// open returns the files. Call release when done with them.
func (from supply) open(store *layer.Store) (root *source.Root, release func(), err error) {
	if from.folder != nil {
		return from.folder, func() {}, nil
	}
	overlay, err := store.Overlay(from.layers)
	if err != nil {
		return nil, nil, err
	}
	fd, err := overlay.Open()
	if err != nil {
		return nil, nil, err
	}
	root = source.Mounted(from.name, fd)
	root.TrueOwner = store.TrueOwners(from.layers)
	return root, root.Close, nil
}
