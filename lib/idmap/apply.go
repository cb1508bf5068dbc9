package idmap

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Start begins to write the map to the new user namespace of process pid. The
// helpers are slow, so they run side by side while the caller does other work
// and then calls wait.
func (m Map) Start(pid int) (wait func() error) {
	if m.Single() || os.Geteuid() == 0 {
		err := m.write("/proc/" + strconv.Itoa(pid))
		return func() error { return err }
	}
	if uidHelper() == "" || gidHelper() == "" {
		return func() error { return errors.New(missingHelpers) }
	}
	waitUID := startHelper(uidHelper(), pid, m.UIDs)
	waitGID := startHelper(gidHelper(), pid, m.GIDs)
	return func() error { return cmp.Or(waitUID(), waitGID()) }
}

func (m Map) write(procDir string) error {
	if m.Single() {
		// The kernel takes a group map from an unprivileged writer only on this condition.
		if err := writeProcFile(procDir+"/setgroups", "deny"); err != nil {
			return err
		}
	}
	if err := writeProcFile(procDir+"/uid_map", m.UIDs.lines()); err != nil {
		return err
	}
	return writeProcFile(procDir+"/gid_map", m.GIDs.lines())
}

func (extents Extents) lines() string {
	var lines string
	for numbers := range slices.Chunk(extents.numbers(), 3) {
		lines += strings.Join(numbers, " ") + "\n"
	}
	return lines
}

func writeProcFile(path, content string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(content))
		unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("mapping ids: write %s: %w", path, err)
	}
	return nil
}

// startHelper avoids os/exec, whose first use forks once more to probe for pidfds.
func startHelper(path string, pid int, extents Extents) (wait func() error) {
	failed := func(cause any) error {
		return fmt.Errorf("mapping ids: %s: %v; check your lines in /etc/subuid and /etc/subgid, and that %s may run set-uid here", path, cause, filepath.Base(path))
	}
	var output [2]int
	if err := unix.Pipe2(output[:], unix.O_CLOEXEC); err != nil {
		return func() error { return failed(err) }
	}
	helper, err := syscall.ForkExec(path, slices.Concat([]string{path, strconv.Itoa(pid)}, extents.numbers()),
		&syscall.ProcAttr{Files: []uintptr{uintptr(output[0]), uintptr(output[1]), uintptr(output[1])}})
	unix.Close(output[1])
	return func() error {
		said := os.NewFile(uintptr(output[0]), path)
		defer said.Close()
		if err != nil {
			return failed(err)
		}
		var status unix.WaitStatus
		if _, err := unix.Wait4(helper, &status, 0, nil); err != nil {
			return failed(err)
		}
		if status == 0 {
			return nil
		}
		message, _ := io.ReadAll(said)
		return failed(strings.TrimSpace(string(message)))
	}
}
