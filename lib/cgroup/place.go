// Package cgroup finds where the caller may make cgroups, and makes and drives
// those of boxes. It knows version 2 only.
package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/sibling"
)

// Mount is where the hierarchy is, on the host and in a box.
const Mount = "/sys/fs/cgroup"

// A Route is how the caller gets to a place where it may make cgroups.
type Route string

// The routes.
const (
	Direct    Route = "direct"  // beside its own cgroup
	StepAside Route = "unit"    // below its own, a delegated unit that it is alone in
	Systemd   Route = "systemd" // in a new scope of its user manager
)

// A Place is where the caller may make cgroups.
type Place struct {
	Route Route
	Dir   string // empty for Systemd, until the scope exists
}

// Locate finds the caller's place and changes nothing. The error says why there is none, and the fix.
func Locate() (Place, error) {
	if !mounted() {
		return Place{}, errors.New(Mount + " is not cgroup v2; boot the host with systemd.unified_cgroup_hierarchy=1 or cgroup_no_v1=all")
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_CLONE3, 0, 0, 0); errno != unix.EINVAL {
		return Place{}, errors.New("a container around kern forbids clone3, which starts a process in a cgroup; lift its seccomp filter")
	}
	own, err := ownDir()
	if err != nil {
		return Place{}, err
	}
	above, capped := path.Dir(own), isCapped(own)
	// Under sudo, root may stand in a user's subtree. A keeper could not enter that before it has its ids.
	for os.Geteuid() == 0 && len(above) > len(Mount) && !isRoots(above) {
		above, capped = path.Dir(above), capped || isCapped(above)
	}
	switch {
	case own == Mount && !inContainer() && writable(own):
		return Place{Direct, own}, nil // the true root, which alone may hold both processes and limited children
	case own != Mount && !capped && writable(above):
		return Place{Direct, above}, nil
	case (strings.HasSuffix(own, ".service") || strings.HasSuffix(own, ".scope")) && writable(own) && holdsOnlyKern(own):
		return Place{StepAside, own}, nil
	case capped:
		return Place{}, errors.New("kern runs in a cgroup with a memory or CPU cap, and keeps its boxes under that; start it in a unit of its own with Delegate=yes")
	case hasUserManager():
		return Place{Route: Systemd}, nil
	case inContainer():
		return Place{}, errors.New("the container around kern gives it no cgroup to fill; cap that container too")
	}
	return Place{}, errors.New("no cgroup is delegated to you; log in with a systemd user manager (libpam-systemd), or run kern in a unit with Delegate=yes")
}

func mounted() bool {
	var fs unix.Statfs_t
	return unix.Statfs(Mount, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC
}

// inContainer goes by a file that every cgroup has but the true root.
func inContainer() bool { return unix.Access(Mount+"/cgroup.type", unix.F_OK) == nil }

func ownDir() (string, error) {
	content, err := read("/proc/self/cgroup")
	_, own, found := strings.Cut("\n"+content, "\n0::/")
	if own, _, _ = strings.Cut(own, "\n"); err != nil || !found || strings.HasPrefix(own, "..") {
		return "", errors.New("kern's own cgroup is not below " + Mount + "; mount the hierarchy again in this cgroup namespace")
	}
	return path.Join(Mount, own), nil
}

func isCapped(dir string) bool {
	return slices.ContainsFunc([]string{"/memory.max", "/cpu.max"}, func(file string) bool {
		value, err := read(dir + file)
		return err == nil && !strings.HasPrefix(value, "max")
	})
}

func isRoots(dir string) bool {
	var stat unix.Stat_t
	return unix.Stat(dir+"/cgroup.procs", &stat) == nil && stat.Uid == 0
}

func writable(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(dir+"/cgroup.procs", unix.W_OK) == nil
}

// holdsOnlyKern counts the kern-box that waits for a supervisor as kern too.
func holdsOnlyKern(dir string) bool {
	procs, err := read(dir + "/cgroup.procs")
	return err == nil && !slices.ContainsFunc(strings.Fields(procs), func(pid string) bool {
		name, _ := read("/proc/" + pid + "/comm")
		return pid != strconv.Itoa(os.Getpid()) && (pid != strconv.Itoa(os.Getppid()) || !strings.HasPrefix(name, "kern-"))
	})
}

func hasUserManager() bool {
	runtime := os.Getenv("XDG_RUNTIME_DIR")
	return runtime != "" && os.Geteuid() != 0 && unix.Access(runtime+"/systemd/private", unix.W_OK) == nil
}

// settle moves the caller as its route requires, and returns the parent for its cgroups.
var settle = sync.OnceValues(func() (parent string, err error) {
	place, err := Locate()
	if err == nil && place.Route == Systemd {
		if err = anchorSession(); err == nil {
			place.Dir, err = enterScope()
		}
	}
	if err == nil && place.Route != Direct {
		err = vacate(place.Dir)
	}
	return place.Dir, err
})

// enterScope leaves D-Bus to another program, whose libraries would slow every start.
func enterScope() (dir string, err error) {
	helper, err := sibling.Find("kern-scope")
	if err != nil {
		return "", err
	}
	if said, err := exec.Command(helper, strconv.Itoa(os.Getpid())).CombinedOutput(); err != nil {
		return "", fmt.Errorf("kern-scope failed (%w): %s", err, bytes.TrimPrefix(bytes.TrimSpace(said), []byte("kern: ")))
	}
	return ownDir()
}

// vacate moves a unit's processes one level down, since a cgroup with processes
// can give its children no controllers. systemd removes that level with the unit.
func vacate(dir string) error {
	aside := dir + "/launcher"
	procs, err := read(dir + "/cgroup.procs")
	if err == nil {
		err = os.MkdirAll(aside, 0o755)
	}
	for pid := range strings.FieldsSeq(procs) {
		if err == nil {
			err = write(aside+"/cgroup.procs", pid)
		}
	}
	return err
}

// reach gets the caller to where the kernel lets it start a process in dir:
// it must be able to write to the nearest cgroup above both.
func reach(dir string) error {
	common, err := ownDir()
	if err != nil {
		return err
	}
	for common != Mount && !strings.HasPrefix(dir, common+"/") {
		common = path.Dir(common)
	}
	if writable(common) {
		return nil
	} else if !hasUserManager() {
		return errors.New("you may not move there from your own cgroup; run this from where the box was started")
	}
	_, err = enterScope()
	return err
}
