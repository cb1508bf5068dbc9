package procfs

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrGone is the error for a process that has ended.
var ErrGone = errors.New("the process has ended")

// An Identity tells a process from any other that has had or will have its pid.
type Identity struct {
	PID   int    `json:"pid"`
	Start int64  `json:"start"` // in clock ticks since boot
	Boot  string `json:"boot"`
}

// Identify returns the identity of a pidfd's process.
func Identify(pidfd int) (Identity, error) {
	pid, err := PID(pidfd)
	if err != nil {
		return Identity{}, err
	}
	return identify(pid), nil
}

func identify(pid int) Identity {
	return Identity{pid, Host.stat(pid).number(22), strings.TrimSpace(Host.readFile("sys/kernel/random/boot_id"))}
}

// Open returns a pidfd of the process.
func (id Identity) Open() (pidfd int, err error) {
	pidfd, err = unix.PidfdOpen(id.PID, 0)
	if err == unix.ESRCH || err == unix.EINVAL || err == unix.ENOENT {
		return -1, ErrGone
	} else if err != nil {
		return -1, os.NewSyscallError("pidfd_open", err)
	}
	// Checked after opening: if the pid is still the process's now, it was then.
	if identify(id.PID) != id {
		unix.Close(pidfd)
		return -1, ErrGone
	}
	return pidfd, nil
}

// PID returns the number that the caller knows a pidfd's process by.
func PID(pidfd int) (int, error) {
	if pid, _ := strconv.Atoi(value(Host.readFile("self/fdinfo/"+strconv.Itoa(pidfd)), "Pid")); pid > 1 {
		return pid, nil
	}
	return 0, ErrGone
}

// Ending reports whether the process has ended, or has begun to.
func (id Identity) Ending() bool {
	const exiting = 0x4 // PF_EXITING
	return Host.stat(id.PID).number(9)&exiting != 0 || identify(id.PID) != id
}
