package main

import (
	"time"

	"kern/lib/boxspec"
	"kern/lib/boxstore"
)

// A report is one box. The Go names are those of Docker's templates.
type report struct {
	ID           string   `json:"id"`
	Name         string   `json:"name"`
	Folder       string   `json:"folder"`
	State        state    `json:"state"`
	Capabilities []string `json:"capabilities"`
	// Reading the box has taught package json this type. One that wrapped it would cost a twentieth of the verb's time.
	Spec *boxspec.Spec `json:"config"`

	Id           string `json:"-"`
	RestartCount int    `json:"-"`
	Config       config `json:"-"`
}

type config struct {
	*boxspec.Spec
	Env []string `json:"-"`
}

type state struct {
	Status     string    `json:"status"`
	Running    bool      `json:"running"`
	Paused     bool      `json:"paused"`
	OOMKilled  bool      `json:"-"`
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

func newReport(box *boxstore.Box) report {
	spec, s := &box.Spec, &box.Status
	return report{
		ID: spec.ID, Id: spec.ID, Name: box.Name, Folder: box.Dir, RestartCount: s.Restarts,
		Spec: spec, Config: config{spec, spec.Process.Env}, Capabilities: spec.Confinement.Capabilities.Names(),
		State: state{
			Status: s.State, Running: s.HasWorkload(), Paused: s.State == boxstore.Paused, OOMKilled: s.Fault == "oom", Pid: s.Workload.PID,
			ExitCode: s.ExitCode, Fault: s.Fault, Error: s.Error, LogError: s.LogError, Restarts: s.Restarts,
			StartedAt: s.StartedAt, FinishedAt: s.FinishedAt, Health: health{s.Health, s.FailingStreak, s.ProbeOutput},
			Enforcement: s.Enforcement,
		},
	}
}
