package procfs

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// OpenHost returns the caller's own /proc as a real descriptor.
func OpenHost() (Dir, error) {
	fd, err := unix.Open("/proc", unix.O_PATH|unix.O_CLOEXEC, 0)
	return Dir(fd), os.NewSyscallError("opening /proc", err)
}

// Threads counts a process's threads.
func (d Dir) Threads(pid int) int64 { return d.stat(pid).number(20) }

func (d Dir) threads(pid int) []int { return d.numbered(strconv.Itoa(pid) + "/task") }

// ListsChildren reports whether the kernel has what Descendants needs.
func ListsChildren() bool { return unix.Access("/proc/thread-self/children", unix.F_OK) == nil }

// Descendants lists every process below one, parents first, but for those spared and all below them.
func (d Dir) Descendants(root int, spared ...int) []int {
	found := []int{root}
	seen := map[int]bool{root: true} // an orphan can be met under both of its parents
	for _, pid := range spared {
		seen[pid] = true
	}
	for i := 0; i < len(found); i++ {
		for _, thread := range d.threads(found[i]) {
			for word := range strings.FieldsSeq(d.read(found[i], "task/"+strconv.Itoa(thread)+"/children")) {
				if child, _ := strconv.Atoi(word); !seen[child] {
					found, seen[child] = append(found, child), true
				}
			}
		}
	}
	return found[1:]
}

// ThreadsBeside lists the threads of every process in the PID namespace of process pid, by the caller's numbers.
func ThreadsBeside(pid int) (tids []int) {
	namespace := func(pid int) string {
		link, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/ns/pid")
		return link
	}
	wanted := namespace(pid)
	for _, other := range Host.PIDs() {
		if wanted != "" && namespace(other) == wanted {
			tids = append(tids, Host.threads(other)...)
		}
	}
	return tids
}

// HasOwnUser reports whether a thread's real user is the caller's.
func HasOwnUser(tid int) bool {
	return strings.HasPrefix(value(Host.read(tid, "status"), "Uid"), strconv.Itoa(os.Getuid())+"\t")
}

// LastPID is the number that the kernel gave out last, or 0 if it does not say.
func LastPID() int64 {
	load := strings.TrimSpace(Host.readFile("loadavg"))
	pid, _ := strconv.ParseInt(load[strings.LastIndexByte(load, ' ')+1:], 10, 64)
	return pid
}
