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
	waitUID := startHelper(uidHelper(), pid, m.UIDs, true)
	waitGID := startHelper(gidHelper(), pid, m.GIDs, false)
	return func() error { return cmp.Or(waitUID(), waitGID()) }
}

// WriteFrom maps the namespace of process pid from its parent, a user namespace that has all of the map's host ids.
func (m Map) WriteFrom(parent, pid int) error {
	l, procDir := step.NewList(12, false), "/proc/"+strconv.Itoa(pid)
	l.Add("map ids", unix.SYS_SETNS, parent, unix.CLONE_NEWUSER)
	if m.Single() {
		l.WriteFile("map ids", unix.AT_FDCWD, procDir+"/setgroups", 0, 0, "deny")
	}
	for file, extents := range map[string]Extents{"/uid_map": m.UIDs, "/gid_map": m.GIDs} {
		outer, err := readMap(parent, "/proc/self"+file)
		if err != nil {
			return err
		}
		nested, whole := extents.within(outer)
		if !whole {
			return errors.New("the box whose network this one shares has fewer ids than it needs; give that one -u 0")
		}
		l.WriteFile("map ids", unix.AT_FDCWD, procDir+file, 0, 0, nested.lines())
	}
	return l.Run()
}

// readMap reads one of the two maps of a user namespace, which may have no process.
func readMap(namespace int, path string) (extents Extents, err error) {
	l, file := step.NewList(3, false), new(step.Slot)
	defer l.CloseSlots()
	const maxSize = 340 * 33 // lines, and their length
	content := make([]byte, maxSize)
	l.Add("read "+path, unix.SYS_SETNS, namespace, unix.CLONE_NEWUSER)
	l.Add("read "+path, unix.SYS_OPENAT, unix.AT_FDCWD, path, unix.O_CLOEXEC).Into(file)
	l.Add("read "+path, unix.SYS_READ, file, content, len(content))
	err = l.Run()
	for line := range strings.Lines(string(content)) {
		var e Extent
		if n, _ := fmt.Sscan(line, &e.Box, &e.Host, &e.Count); n == 3 {
			extents = append(extents, e)
		}
	}
	return extents, err
}

// within renumbers the host ids as the namespace with the map outer knows them, and reports whether that has them all.
func (extents Extents) within(outer Extents) (nested Extents, whole bool) {
	missing := int64(0)
	for _, e := range extents {
		missing += int64(e.Count)
		for _, o := range outer {
			first := max(e.Host, o.Host)
			if count := min(int64(e.Host)+int64(e.Count), int64(o.Host)+int64(o.Count)) - int64(first); count > 0 {
				nested, missing = append(nested, Extent{e.Box + first - e.Host, o.Box + first - o.Host, uint32(count)}), missing-count
			}
		}
	}
	return nested, missing == 0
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
