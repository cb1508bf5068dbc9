// Command kern-volume manages volumes.
package main

import (
	"fmt"
	"maps"

	"kern/kern-box/internal/flagtype"
	"kern/kern-box/internal/verb"
	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/state"
	"kern/lib/volume"
)

var command = cli.Command{
	Verb:  "volume",
	Usage: "create|ls|inspect|rm|prune [flags] [NAME...]",
	About: `Manage volumes: folders that outlive the boxes that mount them.

  create [--label KEY=VALUE] [NAME]   create one; 'kern box -v NAME:/path' does so too
  ls [-q] [--json] [--filter K=V]     list them; filter by name, label or dangling=true
  inspect [--format T] NAME...        print their records as a JSON array
  rm [-f] NAME...                     remove them, with their data; -f accepts a missing one
  prune [-a] [-f] [--filter label=K]  remove the anonymous ones that no box has; -a, named ones too`,
	Examples: []string{"kern volume create data", "kern box db --image postgres -d -v data:/var/lib/postgresql", "kern volume ls", "kern volume rm data"},
}

func main() { cli.Main(run) }

func run(args []string) error {
	actions := verb.Actions{
		"create": create, "ls": list, "list": list, "inspect": inspect, "rm": remove, "remove": remove, "prune": prune,
		"fill": fill, // for kern-box
	}
	return actions.Run(command, "create, ls, inspect, rm or prune", args)
}

func create(dir state.Dir, args []string) (err error) {
	flags := command.Flags()
	labels := flags.StringArray("label", nil, "set the label `KEY=VALUE`")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() > 1 {
		return command.UsageError("give at most one name")
	}
	v := volume.Volume{Name: flags.Arg(0), Anonymous: flags.NArg() == 0}
	if v.Anonymous {
		v.Name = boxspec.AnonymousVolume("").Volume
	}
	if v.Labels, err = flagtype.ParseLabels(*labels); err != nil {
		return err
	}
	if err := boxspec.CheckName(v.Name, boxspec.MaxVolumeName); err != nil {
		return err
	}
	if err := volume.Create(dir, v); err != nil {
		return err
	}
	if stored, err := volume.Find(dir, v.Name); err == nil && len(v.Labels) > 0 && !maps.Equal(stored.Labels, v.Labels) {
		return fmt.Errorf("volume %s exists already, with other labels", v.Name)
	}
	fmt.Println(v.Name)
	return nil
}
