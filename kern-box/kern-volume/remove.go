package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"kern/kern-box/internal/flagtype"
	"kern/kern-box/internal/verb"
	"kern/lib/state"
	"kern/lib/volume"
)

func remove(dir state.Dir, args []string) error {
	flags := command.Flags()
	force := flags.BoolP("force", "f", false, "accept a volume that is missing")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() == 0 {
		return command.UsageError("name at least one volume")
	}
	return verb.Reclaim(func(failures *verb.Failures) []string {
		return take(dir, flags.Args(), failures, func(err error) bool { return *force && errors.Is(err, volume.ErrNotFound) })
	})
}

func prune(dir state.Dir, args []string) error {
	flags := command.Flags()
	all := flags.BoolP("all", "a", false, "remove named volumes too")
	force := flags.BoolP("force", "f", false, "do not ask")
	filterTexts := flags.StringArray("filter", nil, "remove only those with `label=KEY[=VALUE]`")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() > 0 {
		return command.UsageError("prune takes no names")
	}
	filters, err := flagtype.ParseFilters(*filterTexts, "label")
	if err != nil {
		return err
	}
	return verb.Reclaim(func(failures *verb.Failures) []string {
		volumes, err := volume.List(dir)
		var names []string
		for _, r := range describe(dir, volumes) {
			if len(r.Boxes) == 0 && (*all || r.Anonymous) && filters.Match(r.Labels, nil) {
				names = append(names, r.Name)
			}
		}
		if err == nil && len(names) > 0 && !*force {
			err = confirm(names)
		}
		if failures.Add(err) {
			return nil
		}
		return take(dir, names, failures, func(err error) bool {
			_, inUse := errors.AsType[*volume.InUseError](err) // since it was listed
			return inUse || errors.Is(err, volume.ErrNotFound)
		})
	})
}

func confirm(names []string) error {
	fmt.Fprintf(os.Stderr, "Remove %s, with all the data there? [y/N] ", strings.Join(names, ", "))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was removed; to go ahead without being asked, add --force")
	}
	return nil
}

// take takes volumes out of the store and prints their names.
func take(dir state.Dir, names []string, failures *verb.Failures, acceptable func(error) bool) (folders []string) {
	failures.Add(volume.Remove(dir, names, func(name, folder string, err error) {
		if !acceptable(err) && !failures.Add(err) {
			fmt.Println(name)
			folders = append(folders, folder)
		}
	}))
	return folders
}
