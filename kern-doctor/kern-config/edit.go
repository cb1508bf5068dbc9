package main

import (
	"fmt"
	"strings"

	"kern/kern-doctor/internal/config"
	"kern/lib/cli"
)

var addCommand = cli.Command{
	Verb:  "config add",
	Usage: "KIND:NAME [flags]",
	About: "Add a profile (vcpu, vdisk, vgpio) or a pool (cpu, disk, gpio) at the end of the file.\nEach flag sets the key of the same name.",
	Examples: []string{
		"kern config add vcpu:heavy --cpus 1.5 --memory 512m",
		"kern config add disk:0 --path /var/tmp",
		"kern config add vdisk:scratch --size 2g --backend disk:0",
		"kern config add vgpio:sensor --i2c /dev/i2c-1 --pins 17,27",
	},
}

var removeCommand = cli.Command{
	Verb:     "config rm",
	Usage:    "[--config FILE] KIND:NAME...",
	About:    "Remove profiles and pools: all that are named, or none. Comments stay.",
	Examples: []string{"kern config rm vcpu:heavy", "kern config rm vdisk:scratch disk:0"},
}

var setupCommand = cli.Command{
	Verb:     "config setup",
	Usage:    "[--config FILE]",
	About:    "Write a starter file that fits this host, and print its path. An existing file is never replaced.",
	Examples: []string{"kern config setup", "kern config setup --config ./kern.toml"},
}

func add(args []string) error {
	flags := addCommand.Flags()
	values := map[string][]string{}
	for _, kind := range config.Kinds {
		for _, key := range kind.Keys[1:] {
			if flags.Lookup(key.Name) != nil {
				continue
			}
			flags.FuncP(key.Name, key.Short, key.Usage, func(text string) error {
				items := []string{text}
				if key.Name == "pins" {
					items = strings.Split(text, ",")
				}
				values[key.Name] = append(values[key.Name], items...)
				return nil
			})
		}
	}
	path, _, err := parse(addCommand, flags, args)
	if err != nil {
		return err
	}
	if flags.NArg() != 1 {
		return addCommand.UsageError("give one KIND:NAME, and its settings as flags")
	}
	missing, err := config.Add(path, flags.Arg(0), values)
	if err != nil {
		return err
	}
	for _, problem := range missing {
		cli.Notice("added, but not usable on this host: %s", problem.Message)
	}
	_, err = fmt.Println(flags.Arg(0))
	return err
}

func remove(args []string) error {
	flags := removeCommand.Flags()
	path, _, err := parse(removeCommand, flags, args)
	if err != nil {
		return err
	}
	if flags.NArg() == 0 {
		return removeCommand.UsageError("name at least one profile or pool")
	}
	if err := config.Remove(path, flags.Args()); err != nil {
		return err
	}
	_, err = fmt.Println(strings.Join(flags.Args(), "\n"))
	return err
}

func setup(args []string) error {
	flags := setupCommand.Flags()
	path, _, err := parse(setupCommand, flags, args)
	if err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return setupCommand.UsageError("unexpected argument %q", flags.Arg(0))
	}
	if err := config.Setup(path); err != nil {
		return err
	}
	_, err = fmt.Println(path)
	return err
}
