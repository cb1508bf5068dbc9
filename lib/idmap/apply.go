package idmap

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"kern/lib/step"

	"golang.org/x/sys/unix"
)

// NeedsHelpers reports whether only newuidmap and newgidmap can write the map.
func (m Map) NeedsHelpers() bool { return len(m.UIDs)+len(m.GIDs) > 2 && os.Geteuid() != 0 }

// Start begins to write the map to the new user namespace of process pid. The
// helpers are slow, so they run side by side while the caller does other work
// and then calls wait.
func (m Map) Start(pid int) (wait func() error) {
	if !m.NeedsHelpers() {
		err := m.write("/proc/" + strconv.Itoa(pid))
		return func() error { return err }
	}
	if uidHelper() == "" || gidHelper() == "" {
		return func() error { return errors.New(missingHelpers) }
	}
	waitUID := startHelper(uidHelper(), pid, m.UIDs, true)
	waitGID := startHelper(gidHelper(), pid, m.GIDs, false)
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

// startHelper uses a list of steps because os/exec and ForkExec wait for the
// exec, which on a busy processor keeps the second helper from starting beside the first.
func startHelper(path string, pid int, extents Extents, aside bool) (wait func() error) {
	failed := func(cause any) error {
		return fmt.Errorf("mapping ids: %s: %v; check your lines in /etc/subuid and /etc/subgid, and that %s may run set-uid here", path, cause, filepath.Base(path))
	}
	var output [2]int
	if err := unix.Pipe2(output[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return func() error { return failed(err) }
	}
	l := step.NewList(4, false)
	l.Add("run it", unix.SYS_DUP3, output[1], unix.Stderr, 0)
	l.Add("run it", unix.SYS_EXECVE, path, l.Strings(slices.Concat([]string{path, strconv.Itoa(pid)}, extents.numbers())), l.Strings(nil))
	helper, pidfd, err := l.Start(0)
	if err == nil && aside {
		moveAside(helper)
	}
	unix.Close(output[1])
	return func() error {
		defer unix.Close(output[0])
		if err != nil {
			return failed(err)
		}
		status, err := step.Reap(helper, pidfd)
		if err = cmp.Or(l.Err(), err); err != nil {
			return failed(err)
		} else if status == 0 {
			return nil
		}
		said := make([]byte, 1024)
		n, _ := unix.Read(output[0], said)
		return failed(strings.TrimSpace(string(said[:max(0, n)])))
	}
}
