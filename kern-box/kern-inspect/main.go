// Command kern-inspect prints all that is known of boxes.
package main

import (
	"cmp"
	"time"

	"kern/kern-box/internal/format"
	"kern/kern-box/internal/verb"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "inspect",
	Usage: "[flags] BOX...",
	About: "Print the configuration and state of each box, as a JSON array.",
	Examples: []string{
		"kern inspect db | jq '.[0].config.mounts'",
		"kern inspect -f '{{.State.Status}} {{.State.ExitCode}}' db",
	},
}

// A report is one box. The Go names are those of Docker's templates.
type report struct {
	ID     string        `json:"id"`
	Name   string        `json:"name"`
	Folder string        `json:"folder"`
	State  state         `json:"state"`
	Config *boxspec.Spec `json:"config"`
}

type state struct {
	Status     string    `json:"status"`
	Running    bool      `json:"running"`
	Paused     bool      `json:"paused"`
	Pid        int       `json:"pid"`
	ExitCode   int       `json:"exit_code"`
	Fault      string    `json:"fault"`
	Error      string    `json:"error"`
	LogError   string    `json:"log_error"`
	Restarts   int       `json:"restarts"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	Health     health    `json:"health,omitzero"`

	Enforcement boxspec.Enforcement `json:"enforcement"`
}

type health struct {
	Status        string `json:"status"`
	FailingStreak int    `json:"failing_streak"`
	Output        string `json:"output"`
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	template := flags.StringP("format", "f", "", "print each through a Go `TEMPLATE`")
	compact := flags.Bool("json", false, "print the array on one line")
	refs, err := verb.Some(command, flags, args)
	if err != nil {
		return err
	}
	boxes, failures := verb.FindAll(refs)
	var reports []report
	for _, box := range boxes {
		s := &box.Status
		reports = append(reports, report{ID: box.Spec.ID, Name: box.Name, Folder: box.Dir, Config: &box.Spec, State: state{
			Status: s.State, Running: s.HasWorkload(), Paused: s.State == boxstore.Paused, Pid: s.Workload.PID,
			ExitCode: s.ExitCode, Fault: s.Fault, Error: s.Error, LogError: s.LogError, Restarts: s.Restarts,
			StartedAt: s.StartedAt, FinishedAt: s.FinishedAt, Health: health{s.Health, s.FailingStreak, s.ProbeOutput},
			Enforcement: s.Enforcement,
		}})
	}
	return cmp.Or(format.Records(reports, *template, *compact), failures.Err)
}
