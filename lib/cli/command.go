package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"kern/lib/spelling"
)

// A Command describes a verb for its --help.
type Command struct {
	Verb     string // as typed after "kern"
	Usage    string // what follows the verb
	About    string
	Examples []string
}

// Flags returns an empty flag set for Parse. Help lists flags in the order defined.
func (c Command) Flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet(c.Verb, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	return flags
}

// Parse parses args. For --help it prints the help and returns an Exit of 0.
func (c Command) Parse(flags *pflag.FlagSet, args []string) error {
	err := flags.Parse(args)
	if err == nil {
		return nil
	}
	if errors.Is(err, pflag.ErrHelp) {
		if os.Getenv(DescribeVariable) == "json" {
			return cmp.Or[error](c.describe(flags), &Exit{})
		}
		c.printHelp(flags)
		return &Exit{}
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if name, ok := spelling.Nearest(unknown.GetSpecifiedName(), names); ok {
			return fmt.Errorf("%w; did you mean --%s?", err, name)
		}
	}
	return c.UsageError("%v", err)
}

// UsageError is an error in the command line, with a pointer to the help.
func (c Command) UsageError(format string, args ...any) error {
	return fmt.Errorf("%s; see 'kern %s --help'", fmt.Sprintf(format, args...), c.Verb)
}

func (c Command) printHelp(flags *pflag.FlagSet) {
	fmt.Printf("Usage: kern %s %s\n\n%s\n", c.Verb, c.Usage, c.About)
	if flags.HasFlags() {
		const noise = "[=true|false]" // which pflag puts after every switch
		fmt.Printf("\nFlags:\n%s", strings.ReplaceAll(flags.FlagUsagesWrapped(100), noise, strings.Repeat(" ", len(noise))))
	}
	fmt.Printf("\nExamples:\n  %s\n", strings.Join(c.Examples, "\n  "))
}
