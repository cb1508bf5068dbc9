package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Group is the folder of a cgroup that holds a box's limits. The processes are
// in its one child, the leaf, which has a copy of them. So a box that can write to
// its own cgroup cannot raise a limit, and systemd cannot take a controller away.
type Group string

// nameFormat has the maker's pid, by which Sweep knows an abandoned group.
const nameFormat = "kern-%d-%x"

// Leaf is the cgroup that the processes are in.
func (g Group) Leaf() string { return string(g) + "/box" }

// Create makes a group in the caller's place, with those of the controllers that it can have.
func Create(controllers ...string) (g Group, granted []string, err error) {
	parent, err := settle()
	if err != nil {
		return "", nil, err
	}
	g = Group(parent + "/" + fmt.Sprintf(nameFormat, os.Getpid(), rand.Uint32()))
	if err := os.Mkdir(string(g), 0o755); err != nil {
		return "", nil, err
	}
	granted = g.Enable(controllers...)
	if err := os.Mkdir(g.Leaf(), 0o755); err != nil {
		return "", nil, errors.Join(err, g.Remove())
	}
	return g, granted, nil
}

// Enable gives the group and its leaf those of the controllers that it can, and returns them.
func (g Group) Enable(controllers ...string) (granted []string) {
	offered, _ := read(string(g) + "/cgroup.controllers")
	for _, controller := range controllers {
		if slices.Contains(strings.Fields(offered), controller) || handDown(path.Dir(string(g)), controller) {
			granted = append(granted, controller)
		}
	}
	if len(granted) == 0 || write(string(g)+"/cgroup.subtree_control", "+"+strings.Join(granted, " +")) != nil {
		return nil
	}
	return granted
}

// handDown enables a controller for the children of dir, from as far up as it takes and the caller may write.
func handDown(dir, controller string) bool {
	enable := func() error { return write(dir+"/cgroup.subtree_control", "+"+controller) }
	err := enable()
	return err == nil || errors.Is(err, unix.ENOENT) && dir != Mount && handDown(path.Dir(dir), controller) && enable() == nil
}

// Missing says why the caller's cgroups lack a controller, and the fix.
func Missing(controller string) string {
	if inContainer() {
		return "the container around kern gives it no " + controller + " controller; cap that container too"
	} else if all, _ := read(Mount + "/cgroup.controllers"); !slices.Contains(strings.Fields(all), controller) {
		return "the kernel offers no " + controller + " controller; boot with cgroup_enable=" + controller
	}
	return "the " + controller + " controller is not delegated to you; set Delegate=cpu cpuset io memory pids with 'sudo systemctl edit user@.service', and log in again"
}

// Has reports whether the group has a file.
func (g Group) Has(file string) bool { return unix.Access(string(g)+"/"+file, unix.F_OK) == nil }

// Get reads one of the group's files.
func (g Group) Get(file string) (string, error) { return read(string(g) + "/" + file) }

// Set writes a value to the group and its leaf, and reads it back.
func (g Group) Set(file, value string) error {
	for _, dir := range []string{string(g), g.Leaf()} {
		if err := write(dir+"/"+file, value); err != nil {
			return err
		}
	}
	got, err := g.Get(file)
	if got, _, _ = strings.Cut(got, "\n"); err == nil && got != value {
		return fmt.Errorf("%s/%s reads %q after %q was written", g, file, got, value)
	}
	return err
}

// Seal forbids cgroups below the leaf, which a keeper could not remove.
func (g Group) Seal() error { return write(string(g)+"/cgroup.max.descendants", "1") }

// OpenLeaf returns the descriptor with which a process is started in a group that the caller made.
func (g Group) OpenLeaf() (int, error) {
	fd, err := unix.Open(g.Leaf(), unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: g.Leaf(), Err: err}
	}
	return fd, nil
}

// Join is OpenLeaf for another's group.
func (g Group) Join() (int, error) {
	if err := reach(string(g)); err != nil {
		return -1, fmt.Errorf("cannot join the box's cgroup %s: %w", g, err)
	}
	return g.OpenLeaf()
}

// Kill kills every process in the group. Before Linux 5.14 it fails.
func (g Group) Kill() error { return write(string(g)+"/cgroup.kill", "1") }

// Remove removes a group that has no processes, with any cgroups below it. The empty Group needs no removing.
func (g Group) Remove() error {
	if g == "" {
		return nil
	}
	entries, _ := os.ReadDir(string(g))
	for _, entry := range entries {
		if entry.IsDir() {
			_ = Group(path.Join(string(g), entry.Name())).Remove() // failing, so does the parent
		}
	}
	if err := unix.Rmdir(string(g)); err != nil && err != unix.ENOENT {
		return &fs.PathError{Op: "remove", Path: string(g), Err: err}
	}
	return nil
}

// Sweep removes the caller's empty groups whose makers have died, and counts them.
func Sweep() (count int) {
	if !mounted() {
		return 0
	}
	_ = filepath.WalkDir(Mount, func(dir string, entry fs.DirEntry, err error) error { // cgroups come and go meanwhile
		var maker, random int
		if err != nil || !entry.IsDir() || !strings.HasPrefix(entry.Name(), "kern-") {
			return nil
		}
		_, _ = fmt.Sscanf(entry.Name(), nameFormat, &maker, &random)
		if entry.Name() == fmt.Sprintf(nameFormat, maker, random) && unix.Kill(maker, 0) == unix.ESRCH && Group(dir).Remove() == nil {
			count++
			return filepath.SkipDir
		}
		return nil
	})
	return count
}

// Freeze stops every process, or lets them go on, and waits up to patience until that is so.
func (g Group) Freeze(frozen bool, patience time.Duration) error {
	want := int64(0)
	if frozen {
		want = 1
	}
	if err := write(string(g)+"/cgroup.freeze", strconv.FormatInt(want, 10)); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); sum(string(g)+"/cgroup.events", "frozen") != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("one of its processes is stuck in the kernel")
		}
	}
	return nil
}
