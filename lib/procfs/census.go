package procfs

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Activity is what the processes of a box are using at one moment.
type Activity struct {
	CPU                   time.Duration
	Memory                int64 // bytes, with shared pages divided among their users
	Tasks                 int64
	NetIn, NetOut         int64
	BlockRead, BlockWrite int64
}

// Activity sums over every process. The network is that of PID 1, without loopback.
func (d Dir) Activity() Activity {
	var a Activity
	for _, pid := range d.PIDs() {
		s := d.stat(pid)
		a.CPU += s.cpu()
		a.Tasks += s.number(20)
		a.Memory += number(d.read(pid, "smaps_rollup"), "Pss") << 10
		io := d.read(pid, "io")
		a.BlockRead += number(io, "read_bytes")
		a.BlockWrite += number(io, "write_bytes")
	}
	for line := range strings.Lines(d.read(1, "net/dev")) {
		name, counts, _ := strings.Cut(line, ":")
		if fields := strings.Fields(counts); len(fields) > 8 && strings.TrimSpace(name) != "lo" {
			in, _ := strconv.ParseInt(fields[0], 10, 64)
			out, _ := strconv.ParseInt(fields[8], 10, 64)
			a.NetIn, a.NetOut = a.NetIn+in, a.NetOut+out
		}
	}
	return a
}

// A Process is one line of a listing.
type Process struct {
	PID, Parent int
	State       byte // as in ps(1)
	depth       int
}

// Processes lists every process, parents before their children.
func (d Dir) Processes() []Process {
	var all []Process
	parents := map[int]int{}
	for _, pid := range d.PIDs() {
		if s := d.stat(pid); len(s) > 0 {
			parents[pid] = int(s.number(4))
			all = append(all, Process{PID: pid, Parent: parents[pid], State: s[0][0]})
		}
	}
	for i := range all {
		// Bounded, since pids that were reused during the listing can form a ring.
		for pid := all[i].Parent; pid != 0 && all[i].depth < len(all); pid = parents[pid] {
			all[i].depth++
		}
	}
	slices.SortStableFunc(all, func(a, b Process) int { return a.depth - b.depth })
	return all
}

// Signal signals a process by its number in this file system.
func (d Dir) Signal(pid int, signal unix.Signal) error {
	dir, err := d.open(strconv.Itoa(pid))
	if err == nil {
		defer dir.Close()
		err = unix.PidfdSendSignal(int(dir.Fd()), signal, nil, 0)
	}
	if err == unix.ENOENT || err == unix.ESRCH {
		return nil
	}
	return err
}
