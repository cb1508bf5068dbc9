// Package limitflag has the flags and profile tokens that kern box, run and update share.
package limitflag

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"kern/kern-box/internal/flagtype"
	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/landlock"
	"kern/lib/sibling"
)

// Options are the limits and profiles of a command line.
type Options struct {
	Writable []string // the paths of --landlock-rw

	flags    *pflag.FlagSet
	config   string
	required bool
	tokens   []string
}

// Define adds a flag for each limit, and --config.
func (o *Options) Define(flags *pflag.FlagSet) {
	o.flags = flags
	for _, flag := range boxspec.LimitFlags {
		flags.StringP(flag.Name, flag.Short, "", flag.Usage)
	}
	flags.StringVar(&o.config, "config", "", "read profiles from `FILE` (default: $KERN_CONFIG, or ~/.config/kern/kern.toml)")
}

// DefineForStart adds those that only a new process can take.
func (o *Options) DefineForStart(flags *pflag.FlagSet) {
	o.Define(flags)
	flags.BoolVar(&o.required, "require-limits", false, "refuse to start unless a cgroup holds the memory and task caps")
	flags.Var(flagtype.Many(&o.Writable), "landlock-rw", "with Landlock, forbid writes except below each `PATH`")
}

// TakeTokens keeps the words that name profiles, and returns the others.
func (o *Options) TakeTokens(words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool {
		kind, _, hasName := strings.Cut(word, ":")
		isToken := hasName && slices.Contains([]string{"vcpu", "vdisk", "vgpio"}, kind)
		if isToken {
			o.tokens = append(o.tokens, word)
		}
		return isToken
	})
}

// Profiles resolves the tokens, and lays the flags over their limits.
func (o *Options) Profiles() (profiles boxspec.Profiles, err error) {
	changes := map[string]string{}
	if hasConfig := o.flags.Changed("config"); hasConfig || len(o.tokens) > 0 {
		args := []string{"resolve"}
		if hasConfig {
			args = append(args, "--config="+o.config)
		}
		output, err := sibling.Run("kern-config", append(args, o.tokens...)...)
		if err != nil {
			return profiles, err
		}
		if err := json.Unmarshal(output, &profiles); err != nil {
			return profiles, fmt.Errorf("kern-config named no profiles: %w", err)
		}
		maps.Copy(changes, profiles.Limits)
	}
	for _, flag := range boxspec.LimitFlags {
		if given := o.flags.Lookup(flag.Name); given.Changed {
			changes[flag.Name] = given.Value.String()
		}
	}
	profiles.Limits = changes
	return profiles, nil
}

// WithoutBox is Profiles for a verb that starts no box, and so can give no disk or device.
func (o *Options) WithoutBox() (changes map[string]string, err error) {
	for _, token := range o.tokens {
		if !strings.HasPrefix(token, "vcpu:") {
			return nil, fmt.Errorf("%s can be given only to a new box; use 'kern box'", token)
		}
	}
	profiles, err := o.Profiles()
	return profiles.Limits, err
}

// ForStart lays changes over the defaults, and checks that Landlock is there if it is asked for.
func (o *Options) ForStart(defaults boxspec.Limits, changes map[string]string) (boxspec.Limits, error) {
	if len(o.Writable) > 0 && landlock.Version() == 0 {
		return defaults, fmt.Errorf("--landlock-rw: %w", landlock.ErrMissing)
	} else if len(o.Writable) > 0 && landlock.Gap() != "" {
		cli.Notice("--landlock-rw: %s", landlock.Gap())
	}
	defaults.Required = o.required
	return defaults.With(changes)
}
