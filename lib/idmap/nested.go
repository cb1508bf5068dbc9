package idmap

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/state"
	"kern/lib/step"
)

// StartWithin is Start for a child of the user namespace parent, which has the map outer. From there no helper is needed.
func (m Map) StartWithin(parent int, outer Map, pid int) (wait func() error) {
	l := step.NewList(12, false)
	l.Add(mapIDs, unix.SYS_SETNS, parent, unix.CLONE_NEWUSER)
	if err := m.PlanWithin(l, outer, unix.AT_FDCWD, "/proc/"+strconv.Itoa(pid)); err != nil {
		return func() error { return err }
	}
	return l.Begin(0)
}

const mapIDs = "map ids"

// PlanWithin adds StartWithin's steps to a list that runs in the parent. The child's folder in /proc is procDir, relative to dir.
func (m Map) PlanWithin(l *step.List, outer Map, dir any, procDir string) error {
	uids, allUIDs := m.UIDs.within(outer.UIDs)
	gids, allGIDs := m.GIDs.within(outer.GIDs)
	if !allUIDs || !allGIDs {
		return errors.New("the box whose network this one shares has fewer ids than it needs; give that one -u 0")
	}
	if m.Single() {
		l.WriteFile(mapIDs, dir, procDir+"/setgroups", 0, 0, "deny")
	}
	l.WriteFile(mapIDs, dir, procDir+"/uid_map", 0, 0, uids.lines())
	l.WriteFile(mapIDs, dir, procDir+"/gid_map", 0, 0, gids.lines())
	return nil
}

// Of returns the map of a user namespace, which may have no process.
func Of(namespace int) (m Map, err error) {
	// Only a reader outside is told the host's ids, and a process that has ended but is not reaped is enough to ask.
	l := step.NewList(1, false)
	l.Add("read the ids of the network's owner", unix.SYS_SETNS, namespace, unix.CLONE_NEWUSER)
	pid, pidfd, err := l.Start(unix.CLONE_FILES)
	if err != nil {
		return m, err
	}
	step.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}})
	var uidErr, gidErr error
	m.UIDs, uidErr = readExtents(fmt.Sprintf("/proc/%d/uid_map", pid))
	m.GIDs, gidErr = readExtents(fmt.Sprintf("/proc/%d/gid_map", pid))
	_, err = step.Reap(pid, pidfd)
	return m, cmp.Or(l.Err(), err, uidErr, gidErr)
}

func readExtents(path string) (extents Extents, err error) {
	content, err := state.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		if fields := strings.Fields(line); len(fields) == 3 {
			box, _ := parseSpan(fields[0], fields[2])
			host, _ := parseSpan(fields[1], fields[2])
			extents = append(extents, Extent{box.first, host.first, box.count})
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
