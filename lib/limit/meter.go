package limit

import (
	"kern/lib/boxspec"
	"kern/lib/procfs"
	"kern/lib/step"
)

// A Subject is the processes that are measured, and the memory that they hold outside themselves.
type Subject struct {
	Proc procfs.Dir
	PIDs func() []int // as Proc knows them

	Tmpfs []int            // a descriptor in each tmpfs of their own
	SysV  int              // /proc/sysvipc/shm of their own IPC namespace, or 0
	Enter func(*step.List) // adds the steps after which their descriptors may be looked at
}

// Tasks counts processes and threads.
func (s Subject) Tasks() (tasks int64) {
	for _, pid := range s.PIDs() {
		tasks += s.Proc.Threads(pid)
	}
	return tasks
}

// A meter adds up the memory that the kernel cannot take back without swap.
// Cached files do not count, and nor does the kernel's own memory beyond page tables.
type meter struct {
	Subject
	files sharedFiles
}

// used is the memory held, with any swap beyond the allowance. It is exact only
// as far as it takes to tell whether that is over the cap.
func (m *meter) used(limits boxspec.Limits) int64 {
	pids := m.PIDs()
	certain := m.files.measure(m.Subject, pids)
	// Processes can share private pages only with those forked from the same exec.
	families := map[uint64][]procfs.Footprint{}
	for _, pid := range pids {
		if print, alive := m.Proc.Footprint(pid); alive {
			families[print.Family] = append(families[print.Family], print)
			certain += print.PageTables
		}
	}
	weigh := func(total procfs.Pages) int64 {
		if limits.Swap < 0 {
			total.Swapped = 0
		}
		return certain + total.Private + total.Shared + max(0, total.Swapped-max(limits.Swap, 0))
	}

	var least, most procfs.Pages
	for _, family := range families {
		var largest procfs.Pages
		for _, print := range family {
			largest.Private, largest.Swapped = max(largest.Private, print.Private), max(largest.Swapped, print.Swapped)
			most.Add(print.Pages)
		}
		least.Add(largest)
	}
	if weigh(most) <= limits.Memory {
		return weigh(most)
	} else if weigh(least) > limits.Memory {
		return weigh(least)
	}
	// A process that exits during a pass hands its share to others, so one pass can count it twice.
	used := weigh(m.apportion(families))
	if used > limits.Memory {
		used = min(used, weigh(m.apportion(families)))
	}
	return max(used, weigh(least))
}

// apportion divides each page among its users. That walks their page tables, so it is spared where it can be.
func (m *meter) apportion(families map[uint64][]procfs.Footprint) (total procfs.Pages) {
	for _, family := range families {
		sizes := map[int]procfs.Pages{}
		for _, print := range family {
			sizes[print.PID] = print.Pages
		}
		for _, print := range family {
			switch parent, related := sizes[print.Parent]; {
			case related && print.Unused && parent == print.Pages: // between vfork and exec, in its parent's memory
			case len(family) == 1 && print.Shared == 0:
				total.Add(print.Pages)
			default:
				total.Add(m.Proc.Share(print, m.files.counted))
			}
		}
	}
	return total
}
