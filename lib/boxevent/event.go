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
var Actions = []string{"start", "die", "kill", "pause", "unpause", "health_status", "destroy"}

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

// Record logs an event of a box. Failing to is no reason to fail what happened.
func Record(dir state.Dir, spec *boxspec.Spec, event Event) {
	event.Time, event.ID, event.Name, event.Labels = time.Now().UTC(), spec.ID, spec.Name, spec.Labels
	event.Image = spec.RootName()
	line, err := json.Marshal(&event)
	if err != nil {
		return
	}
	path := string(dir) + "/" + File
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	_, _ = unix.Write(fd, append(line, '\n'))

	var written, current unix.Stat_t
	if unix.Fstat(fd, &written) == nil && written.Size > maxSize && unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil &&
		unix.Stat(path, &current) == nil && current.Ino == written.Ino {
		_ = os.Rename(path, dir.Path(OlderFile))
	}
}
