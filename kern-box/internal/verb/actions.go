package verb

import (
	"kern/lib/cli"
	"kern/lib/state"
)

// Actions are what a verb such as kern volume can do, by the word that follows it.
type Actions map[string]func(dir state.Dir, args []string) error

// Run carries out the action that args start with. choices names them for the user.
func (actions Actions) Run(command cli.Command, choices string, args []string) error {
	if len(args) == 0 || actions[args[0]] == nil {
		if err := command.Parse(command.Flags(), args[:min(1, len(args))]); err != nil {
			return err
		}
		return command.UsageError("say what to do: %s", choices)
	}
	dir, err := state.Open()
	if err != nil {
		return err
	}
	return actions[args[0]](dir, args[1:])
}
