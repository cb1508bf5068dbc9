package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"kern/kern-doctor/internal/config"
	"kern/lib/cli"
)

func readProfiles(given string) (string, error) {
	path, chosen, err := config.Locate(given)
	if err != nil {
		return "", err
	}
	file, err := config.Read(path)
	if errors.Is(err, fs.ErrNotExist) && !chosen {
		return "there is no " + path + ", and no box needs one", nil
	} else if err != nil {
		return "", err
	}
	problems := file.Problems
	if len(problems) == 0 {
		for _, entry := range file.Entries {
			refused, missing := file.CheckHost(entry)
			problems = slices.Concat(problems, refused, missing)
		}
	}
	switch len(problems) {
	case 0:
		return path + " is valid, and this host has all that it names", nil
	case 1:
		return "", problems[0]
	}
	return "", &cli.Hinted{Err: problems[0], Hint: fmt.Sprintf("'kern validate' shows %d more.", len(problems)-1)}
}
