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
	used, sure := m.pass(pids, limits)
	// A slow pass, or one with an old list of memfds, may find memory both where it was and where it went.
	if used > limits.Memory && (m.files.forgetOld() || !sure) {
		again, _ := m.pass(pids, limits)
		return min(used, again)
	}
	return used
}

func (m *meter) pass(pids []int, limits boxspec.Limits) (used int64, sure bool) {
	certain := m.files.measure(m.Subject, pids)
	var prints []procfs.Footprint
	for _, pid := range pids {
		if print, alive := m.Proc.Footprint(pid); alive {
			prints = append(prints, print)
			certain += print.PageTables
		}
	}
	families := byFamily(prints)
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
		return weigh(most), true
	} else if weigh(least) > limits.Memory {
		return weigh(least), true
	}
	return max(weigh(m.apportion(families)), weigh(least)), false
}

// byFamily groups the processes that can share private pages: those forked from the same exec.
// One whose family is hidden goes with its parent, whose memory it has until its own exec is over.
func byFamily(prints []procfs.Footprint) map[uint64][]procfs.Footprint {
	unplaced, placed := map[int]procfs.Footprint{}, map[int]uint64{}
	for _, print := range prints {
		unplaced[print.PID] = print
	}
	var place func(pid int) uint64
	place = func(pid int) uint64 {
		if print, found := unplaced[pid]; found {
			delete(unplaced, pid) // first, since pids that were reused can form a ring
			if placed[pid] = print.Family; print.Family == 0 {
				placed[pid] = place(print.Parent)
			}
		}
		return placed[pid]
	}
	families := map[uint64][]procfs.Footprint{}
	for _, print := range prints {
		family := place(print.PID)
		families[family] = append(families[family], print)
	}
	return families
}

// apportion divides each page among its users. That walks their page tables, so it is spared where it can be.
func (m *meter) apportion(families map[uint64][]procfs.Footprint) (total procfs.Pages) {
	shares := map[procfs.Footprint]procfs.Pages{}
	for _, family := range families {
		cached := map[int]int64{}
		for _, print := range family {
			cached[print.PID] = print.Cached
		}
		for _, print := range family {
			switch parent, related := cached[print.Parent]; {
			case related && print.Unused && parent == print.Cached:
				// Between vfork and exec, in its parent's memory: a true fork starts without the mapped code.
			case len(family) == 1 && print.Shared == 0:
				total.Add(print.Pages)
			default:
				shares[print] = m.Proc.Share(print, m.files.counted)
			}
		}
	}
	for print, share := range shares {
		if m.Proc.Stayed(print) { // else its share has passed to those that were read after it
			total.Add(share)
		}
	}
	return total
}
