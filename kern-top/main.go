// Command kern-top is a live view of boxes, images, volumes and profiles. It
// only reads the state directory: every change is made by another verb.
package main

import (
	"errors"
	"os"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/term"

	"kern/lib/boxstore"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:     "top",
	Usage:    "[flags]",
	About:    "Watch and manage boxes, images, volumes and profiles, full screen.\n\n" + keyHelp,
	Examples: []string{"kern top", "kern top --sort cpu --filter shop", "NO_COLOR=1 kern top"},
}

// framesPerSecond is low, since the renderer goes on ticking for a while after each change.
const framesPerSecond = 15

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	sort := flags.String("sort", "name", "sort boxes by `COLUMN`: name, status, health, cpu, memory, tasks, ports or image")
	filter := flags.String("filter", "", "show only the boxes whose rows have `TEXT`")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() > 0 {
		return command.UsageError("to choose boxes, use --filter %s", flags.Arg(0))
	}
	m := newModel()
	if m.boxes.filter = *filter; !m.boxes.sortByTitle(*sort) {
		return command.UsageError("there is no column %q to sort by", *sort)
	}
	if !term.IsTerminal(os.Stdin.Fd()) || !term.IsTerminal(os.Stdout.Fd()) || os.Getenv("TERM") == "dumb" {
		return errors.New("kern top needs a full terminal; in a script, use 'kern ps --json' and 'kern stats --json'")
	}
	store, err := boxstore.Open()
	if err != nil {
		return err
	}
	program := tea.NewProgram(m, tea.WithFPS(framesPerSecond))
	m.watcher = newWatcher(store)
	go m.watcher.run(program.Send)
	if _, err = program.Run(); errors.Is(err, tea.ErrInterrupted) {
		return nil
	}
	return err
}
