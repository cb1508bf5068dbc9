package boxstore

import (
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxevent"
	"kern/lib/boxspec"
	"kern/lib/procfs"
)

// Started records in status, on disk and in the events that the workload runs.
func (h *Hold) Started(spec *boxspec.Spec, status *Status, workload procfs.Identity, by boxspec.Enforcement) error {
	*status = Status{State: Running, Workload: workload, StartedAt: time.Now().UTC(), Restarts: status.Restarts, LogError: status.LogError, Enforcement: by}
	if spec.Service != nil {
		_ = unix.Unlinkat(h.FolderFD, PausedFile, 0) // of a run that was killed while paused
		if spec.Service.Health != nil {
			status.Health = HealthStarting
		}
	}
	boxevent.Record(h.Store.State, spec, boxevent.Event{Action: "start"})
	return h.Write(*status)
}

// Ended records how a run ended. next is Exited or Restarting, and failure is why the workload never started.
func (h *Hold) Ended(spec *boxspec.Spec, status *Status, next string, code int, fault string, failure error) error {
	status.State, status.Workload, status.Health, status.FinishedAt = next, procfs.Identity{}, "", time.Now().UTC()
	status.FailingStreak, status.Enforcement = 0, boxspec.Enforcement{}
	if status.ExitCode, status.Fault, status.Error = code, fault, ""; failure != nil {
		status.Error = failure.Error()
	}
	boxevent.Record(h.Store.State, spec, boxevent.Death(code, fault))
	return h.Write(*status)
}

// Event logs something that was done to the box.
func (b *Box) Event(event boxevent.Event) { boxevent.Record(b.Store.State, &b.Spec, event) }
