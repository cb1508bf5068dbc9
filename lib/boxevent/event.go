// Package boxevent owns the log of what has happened to boxes.
package boxevent

import (
	"encoding/json"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/state"
)

// The log is File, and OlderFile before it. Each holds about maxSize bytes at most.
const (
	File      = "events"
	OlderFile = "events.1"
	maxSize   = 1 << 20
)

// Actions are the kinds of event.
var Actions = []string{"start", "die", "kill", "pause", "unpause", "update", "health_status", "destroy"}

// An Event is one line of the log.
type Event struct {
	Time   time.Time         `json:"time"`
	Action string            `json:"action"`
	ID     string            `json:"id"`
	Name   string            `json:"name"`
	Image  string            `json:"image"`
	Labels map[string]string `json:"labels,omitempty"`

	ExitCode *int   `json:"exit_code,omitempty"` // for die
	Fault    string `json:"fault,omitempty"`     // for die
	Signal   int    `json:"signal,omitempty"`    // for kill
	Health   string `json:"health,omitempty"`    // for health_status
}

// Death is the event of a workload's end.
func Death(code int, fault string) Event { return Event{Action: "die", ExitCode: &code, Fault: fault} }

// Prepare does the slow part of a process's first Record, for one that has time to spare now and will not then.
func Prepare() { _, _ = json.Marshal(new(Death(0, ""))) }

// Record logs events of a box. Failing to is no reason to fail what happened.
func Record(dir state.Dir, spec *boxspec.Spec, events ...Event) {
	var lines []byte
	for _, event := range events {
		if event.Time.IsZero() {
			event.Time = time.Now().UTC()
		}
		event.ID, event.Name, event.Image, event.Labels = spec.ID, spec.Name, spec.RootName(), spec.Labels
		line, _ := json.Marshal(&event) // of plain values
		lines = append(append(lines, line...), '\n')
	}
	path := string(dir) + "/" + File
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	_, _ = unix.Write(fd, lines)

	var written, current unix.Stat_t
	if unix.Fstat(fd, &written) == nil && written.Size > maxSize && unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil &&
		unix.Stat(path, &current) == nil && current.Ino == written.Ino {
		_ = os.Rename(path, dir.Path(OlderFile))
	}
}
