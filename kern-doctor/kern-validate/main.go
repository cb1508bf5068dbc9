// kern-validate checks a kern.toml.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"

	"kern/kern-doctor/internal/config"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "validate",
	Usage: "[--json] [FILE]",
	About: "Check a file of profiles, and show each mistake with its line. Exits 125 if there is one.\n" +
		"A device or folder that this host lacks is only a notice.",
	Examples: []string{
		"kern validate",
		"kern validate boards/pi.toml",
		"kern validate --json | jq -r '.notices[].message'",
	},
}

type report struct {
	File    string           `json:"file"`
	Valid   bool             `json:"valid"`
	Errors  []config.Problem `json:"errors"`
	Notices []config.Problem `json:"notices"`
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	given := config.Flag(flags)
	asJSON := flags.Bool("json", false, "print the result as a JSON object")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() > 1 || flags.NArg() == 1 && *given != "" {
		return command.UsageError("give at most one file")
	}
	if flags.NArg() == 1 && flags.Arg(0) == "" {
		return command.UsageError("the file's name is empty")
	}
	path, _, err := config.Locate(cmp.Or(flags.Arg(0), *given))
	if err != nil {
		return err
	}
	file, err := config.Read(path)
	if err != nil {
		return err
	}
	r := check(file)
	if *asJSON {
		err = json.NewEncoder(os.Stdout).Encode(r)
	} else {
		err = r.print()
	}
	if err == nil && !r.Valid {
		return &cli.Exit{Code: cli.ExitFailed}
	}
	return err
}

func check(file *config.File) report {
	r := report{File: file.Path, Errors: append([]config.Problem{}, file.Problems...), Notices: []config.Problem{}}
	if len(file.Problems) == 0 {
		for _, entry := range file.Entries {
			refused, missing := file.CheckHost(entry)
			r.Errors, r.Notices = append(r.Errors, refused...), append(r.Notices, missing...)
		}
	}
	r.Valid = len(r.Errors) == 0
	return r
}

func (r report) print() (err error) {
	for _, problem := range r.Errors {
		cli.Notice("%v", problem)
	}
	for _, problem := range r.Notices {
		cli.Notice("%s:%d: not usable on this host: %s", r.File, problem.Line, problem.Message)
	}
	if r.Valid {
		_, err = fmt.Println(cli.Printable(r.File), "is valid")
	}
	return err
}
