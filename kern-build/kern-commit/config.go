package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"kern/kern-build/internal/dockerfile"
	"kern/kern-build/internal/image"
	"kern/kern-build/internal/layer"
	"kern/lib/boxroot"
	"kern/lib/boxspec"
)

// adopt gives an image the settings with which a box was made from it.
func adopt(committed *image.Image, spec *boxspec.Spec, store *layer.Store) {
	config, process := &committed.Config, spec.Process
	if n := len(config.Entrypoint); n > len(process.Args) || !slices.Equal(process.Args[:n], config.Entrypoint) {
		config.Entrypoint = nil
	}
	config.Cmd = process.Args[len(config.Entrypoint):]
	if process.Workdir != committed.Path(".") {
		config.WorkingDir = process.Workdir
	}
	// What kern adds to each box's variables would be wrong in the next.
	config.Env = slices.DeleteFunc(slices.Clone(process.Env), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return !slices.Contains(config.Env, variable) && (name == "HOSTNAME" && value == spec.Hostname || name == "HOME" && spec.HomeFollowsUser ||
			variable == "TERM=xterm" && process.Terminal || name == "KERN_STATE_DIR" && spec.Confinement.Nesting)
	})
	if len(spec.Labels) > 0 {
		config.Labels = maps.Clone(spec.Labels)
		// A box of the new image is no member of this one's stack.
		maps.DeleteFunc(config.Labels, func(key, _ string) bool { return strings.HasPrefix(key, "com.docker.compose.") })
	}
	usual, err := (&boxroot.Root{Files: store.Files(committed.Layers)}).LookupUser(config.User)
	if err != nil || usual.Owner != process.User.Owner {
		config.User = process.User.Owner.String()
	}
}

// change applies the instructions of --change.
func change(committed *image.Image, instructions []string) error {
	settings := image.Settings{Image: committed}
	for _, text := range instructions {
		command, err := dockerfile.Instruction(text)
		if err == nil {
			err = dockerfile.NewExpander(parser.DefaultEscapeToken, committed.Config.Env).Command(command)
		}
		if err == nil {
			_, err = settings.Apply(command)
		}
		if errors.Is(err, errors.ErrUnsupported) {
			err = errors.New("only an instruction that changes the configuration can be applied")
		}
		if err != nil {
			return fmt.Errorf("--change %s: %w", text, err)
		}
	}
	return nil
}
