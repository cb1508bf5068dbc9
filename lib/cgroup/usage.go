package cgroup

import (
	"strconv"
	"time"

	"kern/lib/procfs"
)

// RanOutOfMemory reports whether the kernel has killed any of the group's processes for want of memory.
func (g Group) RanOutOfMemory() bool { return sum(g.Leaf()+"/memory.events", "oom_kill") > 0 }

// CPU is the time that every process in the group has taken, the dead ones too.
func (g Group) CPU() time.Duration {
	return time.Duration(sum(string(g)+"/cpu.stat", "usage_usec")) * time.Microsecond
}

// Memory is what the group holds, less the cached files that it has not used of late, as Docker counts.
func (g Group) Memory() (bytes int64, counted bool) {
	bytes, counted = g.number("memory.current")
	return max(0, bytes-sum(string(g)+"/memory.stat", "inactive_file")), counted
}

// Correct replaces the figures that the group counts better than /proc does.
func (g Group) Correct(activity *procfs.Activity) {
	activity.CPU = g.CPU()
	if memory, counted := g.Memory(); counted {
		activity.Memory = memory
	}
	if tasks, counted := g.number("pids.current"); counted {
		activity.Tasks = tasks
	}
}

func (g Group) number(file string) (int64, bool) {
	text, _ := g.Get(file)
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil
}
