// Command kern-completions completes kern's command lines and writes its man
// pages, both from what the installed verbs say of themselves.
package main

import (
	"embed"
	"os"

	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "completions",
	Usage: "bash|zsh|fish|man [DIR]",
	About: `Print the script with which a shell completes verbs, flags and the names of boxes,
images, volumes and profiles. It asks the verbs at each Tab, so it is never out of date.

  bash   print the script for Bash
  zsh    print the script for Zsh
  fish   print the script for fish
  man    write a man page for each installed verb into DIR`,
	Examples: []string{
		"source <(kern completions bash)",
		"kern completions fish >~/.config/fish/completions/kern.fish",
		"kern completions man ~/.local/share/man/man1",
	},
}

//go:embed shells
var shells embed.FS

func main() { cli.Main(run) }

func run(args []string) error {
	if len(args) > 1 && args[0] == "complete" { // for the scripts
		return complete(args[1:]).print()
	}
	flags := command.Flags()
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	if flags.Arg(0) == "man" {
		if flags.NArg() != 2 || flags.Arg(1) == "" {
			return command.UsageError("name one folder for the pages")
		}
		return writePages(flags.Arg(1))
	}
	script, err := shells.ReadFile("shells/kern." + flags.Arg(0))
	if err != nil || flags.NArg() != 1 {
		return command.UsageError("choose one of bash, zsh, fish and man")
	}
	_, err = os.Stdout.Write(script)
	return err
}
