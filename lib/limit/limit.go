// Package limit holds processes to their limits: with a cgroup where the caller
// can have one, and limit by limit with other means where it cannot.
package limit

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/cgroup"
	"kern/lib/idmap"
)

// An Enforcer holds one run's limits. Its zero value holds none.
type Enforcer struct {
	Limits boxspec.Limits
	By     boxspec.Enforcement

	noGroup     error    // why there is no cgroup
	controllers []string // that the cgroup has
	rlimitBinds bool
}

// Group is the run's cgroup, or empty.
func (e *Enforcer) Group() cgroup.Group { return cgroup.Group(e.By.Cgroup) }

// New makes a cgroup with these limits, if it can, and chooses the means for the
// rest. The caller must remove the cgroup. ownUsers is for a run with a user namespace of its own.
func New(limits boxspec.Limits, ownUsers bool) (*Enforcer, error) {
	e := new(Enforcer)
	group, controllers, err := cgroup.Create(controllersFor(limits)...)
	e.By.Cgroup, e.controllers, e.noGroup = string(group), controllers, err
	e.rlimitBinds = ownUsers && !slices.Contains(controllers, "pids") && !idmap.RealRoot() && countsTasksByNamespace()
	if err := e.apply(limits, ownUsers); err != nil {
		return nil, errors.Join(err, group.Remove())
	}
	return e, nil
}

// controllersFor always has memory, since a later cap would miss what was taken before that
// is on. It adds cpu to any limit but the default: runtimes such as Java's look for both.
func controllersFor(limits boxspec.Limits) []string {
	if limits == boxspec.DefaultLimits {
		return []string{"pids", "memory"}
	}
	controllers := []string{"pids", "memory", "cpu"}
	if limits.CPUSet != "" {
		controllers = append(controllers, "cpuset")
	}
	if limits.IOWeight != 0 {
		controllers = append(controllers, "io")
	}
	return controllers
}

// Before Linux 5.14, RLIMIT_NPROC also counts the user's processes outside the namespace.
func countsTasksByNamespace() bool {
	var name unix.Utsname
	_ = unix.Uname(&name) // cannot fail
	major, rest, _ := strings.Cut(unix.ByteSliceToString(name.Release[:]), ".")
	minor, _, _ := strings.Cut(rest, ".")
	x, _ := strconv.Atoi(major)
	y, _ := strconv.Atoi(minor)
	return x > 5 || x == 5 && y >= 14
}

// apply writes limits to the cgroup and decides what holds each.
func (e *Enforcer) apply(limits boxspec.Limits, mayIdle bool) error {
	a := application{e: e, limits: limits, by: boxspec.Enforcement{Cgroup: e.By.Cgroup, TaskCeiling: e.By.TaskCeiling}}
	if limits.Required && !(a.has("memory") && a.has("pids")) {
		return fmt.Errorf("--require-limits: %s", a.by.Lack)
	}
	if err := checkAvailable(limits.CPUSet); err != nil {
		return err
	}
	a.cpuSet()
	a.memory()
	a.cpus()
	a.tasks(mayIdle)
	a.ioWeight()
	a.nice()
	if a.err == nil {
		e.Limits, e.By = limits, a.by
	}
	return a.err
}

// An application is one pass over the limits.
type application struct {
	e      *Enforcer
	limits boxspec.Limits
	by     boxspec.Enforcement
	err    error
}

// has reports whether the cgroup has a controller, and notes the first reason why not.
func (a *application) has(controller string) bool {
	switch {
	case slices.Contains(a.e.controllers, controller):
		return true
	case a.by.Lack != "":
	case a.e.noGroup != nil:
		a.by.Lack = a.e.noGroup.Error()
	default:
		a.by.Lack = cgroup.Missing(controller)
	}
	return false
}

func (a *application) set(file, value string) {
	if a.err == nil {
		a.err = a.e.Group().Set(file, value)
	}
}

// hold gives a limit to the cgroup, or else to the fallback. One that is not
// wanted is still written where the cgroup held it before, or must vouch for it.
func (a *application) hold(controller string, wanted, reset bool, fallback boxspec.Means, write func()) boxspec.Means {
	switch {
	case wanted && a.has(controller):
		write()
		return boxspec.ByCgroup
	case wanted:
		return fallback
	case reset:
		write()
	}
	return ""
}

func orMax(n int64) string {
	if n == 0 {
		return "max"
	}
	return strconv.FormatInt(n, 10)
}

func (a *application) memory() {
	capped, swapHeld := a.limits.Memory != 0, true
	page := int64(os.Getpagesize()) // the kernel rounds down to it
	a.by.Memory = a.hold("memory", capped, a.limits.Required || a.e.By.Memory == boxspec.ByCgroup, boxspec.BySupervisor, func() {
		swap := "max"
		if capped && a.limits.Swap >= 0 {
			swap = strconv.FormatInt(a.limits.Swap/page*page, 10)
		}
		if swapHeld = a.e.Group().Has("memory.swap.max"); swapHeld {
			a.set("memory.swap.max", swap)
		}
		a.set("memory.oom.group", strconv.FormatInt(min(a.limits.Memory, 1), 10))
		a.set("memory.max", orMax(a.limits.Memory/page*page))
	})
	if !capped || a.limits.Swap < 0 {
		return
	}
	var host unix.Sysinfo_t
	if a.by.Swap = a.by.Memory; !swapHeld && unix.Sysinfo(&host) == nil && host.Totalswap > 0 {
		a.by.Swap, a.by.Lack = boxspec.BySupervisor, "the kernel does not count swap by cgroup; boot with swapaccount=1"
	}
}

// cpuPeriod is the kernel's default, in microseconds.
const cpuPeriod = 100000

func (a *application) cpus() {
	a.by.CPUs = a.hold("cpu", a.limits.CPUs != 0, a.e.By.CPUs == boxspec.ByCgroup, boxspec.ByAffinity, func() {
		a.set("cpu.max", orMax(int64(a.limits.CPUs*cpuPeriod+0.5))+" "+strconv.Itoa(cpuPeriod))
	})
	if a.by.CPUs != boxspec.ByAffinity && a.by.CPUSet != boxspec.ByAffinity {
		return
	}
	// The choice is random, and an update of another limit must not move the box.
	a.by.Affinity = a.e.By.Affinity
	if was := a.e.Limits; was.CPUs != a.limits.CPUs || was.CPUSet != a.limits.CPUSet || a.by.CPUs != a.e.By.CPUs {
		a.by.Affinity = chooseCPUs(a.limits, a.by)
	}
}

func (a *application) cpuSet() {
	set, _ := boxspec.ParseCPUSet(a.limits.CPUSet) // Set has checked it
	a.by.CPUSet = a.hold("cpuset", set.Count() > 0, a.e.By.CPUSet == boxspec.ByCgroup, boxspec.ByAffinity, func() {
		if set.Count() == 0 {
			set = ownCPUs() // the kernel lets nobody empty the list of a cgroup with processes
		}
		a.set("cpuset.cpus", boxspec.FormatCPUSet(set))
	})
}

// tasks leaves the default cap uncounted where mayIdle, since counting means waking up.
func (a *application) tasks(mayIdle bool) {
	fallback := boxspec.BySupervisor
	switch lenient := a.limits.TasksByDefault && mayIdle; {
	case a.e.rlimitBinds && lenient:
		fallback = boxspec.ByRlimit
	case a.e.rlimitBinds:
		fallback = boxspec.ByRlimitAndSupervisor
	case lenient && idmap.RealRoot():
		fallback = boxspec.ByNothing
	}
	a.by.Tasks = a.hold("pids", a.limits.Tasks != 0, a.limits.Required || a.e.By.Tasks == boxspec.ByCgroup, fallback, func() {
		a.set("pids.max", orMax(a.limits.Tasks))
	})
	if a.e.rlimitBinds {
		a.by.TaskCeiling = cmp.Or(a.by.TaskCeiling, a.limits.Tasks)
	}
}

// ioWeight sets the weight for each of the kernel's two schedulers that has one.
func (a *application) ioWeight() {
	weight, written := a.limits.IOWeight, false
	a.by.IOWeight = a.hold("io", weight != 0, false, boxspec.ByPriority, func() {
		for file, value := range map[string]int{"io.weight": weight, "io.bfq.weight": min(weight, 1000)} {
			if a.e.Group().Has(file) {
				a.set(file, "default "+strconv.Itoa(value))
				written = true
			}
		}
	})
	if a.by.IOWeight == boxspec.ByCgroup && !written {
		a.by.IOWeight, a.by.Lack = boxspec.ByPriority, "the kernel has neither BFQ nor iocost; load the module bfq"
	}
}

// nice sets the cgroup's weight too, since a thread's own counts only among those of its cgroup.
func (a *application) nice() {
	if a.limits.Nice == nil {
		return
	}
	if a.by.Nice = boxspec.ByPriority; slices.Contains(a.e.controllers, "cpu") {
		a.set("cpu.weight.nice", strconv.Itoa(*a.limits.Nice))
	}
}
