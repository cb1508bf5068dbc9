package limit

import (
	"fmt"
	"strings"

	"kern/lib/boxspec"
	"kern/lib/cgroup"
	"kern/lib/cli"
)

// GiveNotices prints a line for each limit whose means does something other than what was asked.
func GiveNotices(limits boxspec.Limits, by boxspec.Enforcement) {
	if by.CPUs == boxspec.ByAffinity {
		cli.Notice("--cpus %g is held only by affinity, to CPU %s, since %s", limits.CPUs, by.Affinity, by.Lack)
	}
	if by.IOWeight == boxspec.ByPriority {
		cli.Notice("--io-weight %d is held only by the I/O priority %d, since %s", limits.IOWeight, ioLevel(limits.IOWeight), by.Lack)
	}
}

// Describe says what New would do, for --plan.
func Describe(limits boxspec.Limits) (lines []string) {
	switch place, err := cgroup.Locate(); {
	case err != nil:
		lines = append(lines, "go without a cgroup, since "+err.Error())
	case place.Route == cgroup.Systemd:
		lines = append(lines, "create a cgroup in a new scope of the systemd user manager, and show it at "+cgroup.Mount)
	default:
		lines = append(lines, "create a cgroup in "+place.Dir+", and show it at "+cgroup.Mount)
	}
	var flags []string
	add := func(set bool, name string, value any) {
		if set {
			flags = append(flags, fmt.Sprintf("--%s %v", name, value))
		}
	}
	add(limits.Memory != 0, "memory", limits.Memory)
	add(limits.Memory != 0, "memory-swap-max", limits.Swap)
	add(limits.CPUs != 0, "cpus", limits.CPUs)
	add(limits.CPUSet != "", "cpuset-cpus", limits.CPUSet)
	add(limits.Tasks != 0, "pids-limit", limits.Tasks)
	add(limits.IOWeight != 0, "io-weight", limits.IOWeight)
	if limits.Nice != nil {
		add(true, "nice", *limits.Nice)
	}
	if len(flags) > 0 {
		lines = append(lines, "hold the box to "+strings.Join(flags, " "))
	}
	return lines
}
