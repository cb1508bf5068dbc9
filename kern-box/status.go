package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/sandbox"
)

// A statusFile is the descriptor of --status-fd. Its zero value writes nothing.
type statusFile struct{ file *os.File }

type statusRecord struct {
	ExitCode        int            `json:"exit_code"`
	Fault           *sandbox.Fault `json:"fault"`
	WallMS          float64        `json:"wall_ms"`
	CPUMS           float64        `json:"cpu_ms"`
	PeakMemoryBytes int64          `json:"peak_memory_bytes"`
	Error           string         `json:"error,omitempty"`
}

func openStatus(fd int) (statusFile, error) {
	if fd == 0 {
		return statusFile{}, nil
	}
	if access, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); !isInherited(fd) || access&unix.O_ACCMODE == unix.O_RDONLY {
		return statusFile{}, fmt.Errorf("--status-fd %d is not open for writing; open it, as with %[1]d>status.json", fd)
	}
	unix.CloseOnExec(fd)
	return statusFile{os.NewFile(uintptr(fd), "--status-fd")}, nil
}

// isInherited relies on those of the Go runtime being close-on-exec, as an inherited descriptor never is.
func isInherited(fd int) bool {
	closing, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && closing&unix.FD_CLOEXEC == 0
}

// write records how the box ended, given the error with which kern is about to exit.
func (s statusFile) write(outcome sandbox.Outcome, exitErr error) error {
	if s.file == nil {
		return nil
	}
	record := statusRecord{
		ExitCode:        cli.ExitCode(exitErr),
		WallMS:          float64(outcome.Wall.Microseconds()) / 1000,
		CPUMS:           float64(outcome.CPU.Microseconds()) / 1000,
		PeakMemoryBytes: outcome.PeakMemory,
	}
	exit, isExit := errors.AsType[*cli.Exit](exitErr)
	if outcome.Fault != "" {
		record.Fault = &outcome.Fault
	} else if ownCode := isExit && exit.Err == nil && outcome.Wall > 0; exitErr != nil && !ownCode {
		record.Error = exitErr.Error()
	}
	return json.NewEncoder(s.file).Encode(record)
}
