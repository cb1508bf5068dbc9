package boxstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/procfs"
)

// The states of a box.
const (
	Starting   = "starting"
	Running    = "running"
	Paused     = "paused"
	Restarting = "restarting"
	Exited     = "exited"
)

// The verdicts of a health check.
const (
	HealthStarting = "starting"
	Healthy        = "healthy"
	Unhealthy      = "unhealthy"
)

// PausedFile exists in a box's folder while kern pause holds its processes.
const PausedFile = "paused"

// Status is what changes in a box. Only the holder of its lock writes it.
type Status struct {
	State      string          `json:"state"`
	Workload   procfs.Identity `json:"workload,omitzero"`
	StartedAt  time.Time       `json:"started_at,omitzero"`
	FinishedAt time.Time       `json:"finished_at,omitzero"`

	ExitCode      int    `json:"exit_code,omitempty"`
	Fault         string `json:"fault,omitempty"`
	Error         string `json:"error,omitempty"`
	Restarts      int    `json:"restarts,omitempty"`
	StoppedByUser bool   `json:"stopped_by_user,omitempty"`
	LogError      string `json:"log_error,omitempty"`

	Health        string `json:"health,omitempty"`
	FailingStreak int    `json:"failing_streak,omitempty"`
	ProbeOutput   string `json:"probe_output,omitempty"`

	Enforcement boxspec.Enforcement `json:"enforcement,omitzero"`
}

// Alive reports whether the box has a supervisor.
func (s *Status) Alive() bool { return s.State != Exited }

// HasWorkload reports whether the box has processes.
func (s *Status) HasWorkload() bool { return s.State == Running || s.State == Paused }

// The status file is one block that is overwritten in place, so that an exit can
// be recorded on a full disk and read by a waiter after the box is removed.
const (
	statusSize = 4096
	maxText    = 256
)

// The supervisor write-locks these bytes of the status file.
const (
	aliveByte    = 0 // for as long as it lives
	startingByte = 1 // until the workload first runs
)

func encodeStatus(status Status) ([]byte, error) {
	// The texts give way to the rest, such as a long path of a cgroup.
	for most := maxText; most > 0; most /= 2 {
		for _, text := range []*string{&status.Error, &status.LogError, &status.ProbeOutput, &status.Enforcement.Lack} {
			*text = (*text)[:min(len(*text), most)]
		}
		if encoded, _ := json.Marshal(&status); len(encoded) < statusSize { // of plain values
			block := bytes.Repeat([]byte{' '}, statusSize)
			block[copy(block, encoded)] = '\n'
			return block, nil
		}
	}
	return nil, errors.New("the path of its cgroup is too long")
}

// readStatus reads until it has twice seen the same, since a read can overlap a write.
func readStatus(fd int) (status Status, err error) {
	var block [statusSize]byte
	for seen := []byte(nil); ; {
		n, err := unix.Pread(fd, block[:], 0)
		if err != nil {
			return status, err
		}
		line, _, _ := bytes.Cut(block[:n], []byte{'\n'})
		if len(line) == 0 {
			return Status{State: Starting}, nil
		}
		if bytes.Equal(line, seen) {
			return status, json.Unmarshal(seen, &status)
		}
		seen = bytes.Clone(line)
	}
}

func lock(fd, command int, kind int16, start, length int64) (found unix.Flock_t, err error) {
	found = unix.Flock_t{Type: kind, Start: start, Len: length}
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.FcntlFlock(uintptr(fd), command, &found)
	}
	return found, err
}

func supervised(fd int) (bool, error) {
	found, err := lock(fd, unix.F_OFD_GETLK, unix.F_RDLCK, aliveByte, 1)
	return found.Type != unix.F_UNLCK, err
}

// Refresh reads the status again. The lock overrules the file.
func (b *Box) Refresh() error {
	// In this order, a supervisor that has just let go has already written its last word.
	alive, err := supervised(b.statusFD)
	if err != nil {
		return err
	}
	if b.Status, err = readStatus(b.statusFD); err != nil {
		return err
	}
	switch status := &b.Status; {
	case alive && status.State == Running && unix.Access(b.Path(PausedFile), unix.F_OK) == nil:
		status.State = Paused
	case !alive && status.State == Restarting:
		status.State = Exited
	case !alive && status.State != Exited:
		if started, _ := supervised(b.statusFD); started {
			return b.Refresh()
		}
		status.State, status.Workload, status.Health, status.Enforcement = Exited, procfs.Identity{}, "", boxspec.Enforcement{}
		status.ExitCode, status.Fault = cli.ExitSignalBase+int(unix.SIGKILL), "killed"
		status.Error = "its supervisor was killed, or the host went down"
	}
	return nil
}

// AwaitStart waits until the box is past starting, and refreshes its status.
func (b *Box) AwaitStart() error {
	if b.Status.State != Starting {
		return nil
	}
	return b.awaitUnlocked(startingByte)
}

// AwaitExit waits until the box has no supervisor, and refreshes its status.
func (b *Box) AwaitExit() error { return b.awaitUnlocked(aliveByte) }

func (b *Box) awaitUnlocked(offset int64) error {
	if _, err := lock(b.statusFD, unix.F_OFD_SETLKW, unix.F_RDLCK, offset, 1); err != nil {
		return os.NewSyscallError("waiting for the box", err)
	}
	// While this is held nobody can start the box, so the status is still that of the run waited for.
	err := b.Refresh()
	_, unlockErr := lock(b.statusFD, unix.F_OFD_SETLK, unix.F_UNLCK, offset, 1)
	return errors.Join(err, unlockErr)
}

// ErrNotRunning is wrapped by the error for a box that has no processes.
var ErrNotRunning = errors.New("not running")

// NotRunning is the error for needing the processes of a box that has none.
func (b *Box) NotRunning() error { return fmt.Errorf("box %s is %w", b.Name, ErrNotRunning) }

// OpenWorkload returns a pidfd of the box's PID 1.
func (b *Box) OpenWorkload() (pidfd int, err error) {
	if err := b.AwaitStart(); err != nil {
		return -1, err
	}
	if b.Status.HasWorkload() {
		if pidfd, err = b.Status.Workload.Open(); !errors.Is(err, procfs.ErrGone) {
			return pidfd, err
		}
	}
	return -1, b.NotRunning()
}

// recordPatience is how long a supervisor may take to record that its box has ended.
const recordPatience = 10 * time.Second

// HasJustEnded reports whether the run in b.Status is over, which explains a failure to
// act on it. It waits for the supervisor to record that, and refreshes the status.
func (b *Box) HasJustEnded() bool {
	run := b.Status.Workload
	if !b.Status.HasWorkload() || !run.Ending() {
		return false
	}
	for deadline := time.Now().Add(recordPatience); time.Now().Before(deadline) && b.Refresh() == nil; time.Sleep(readerPatience) {
		if !b.Status.HasWorkload() || b.Status.Workload != run {
			return true
		}
	}
	return false
}
