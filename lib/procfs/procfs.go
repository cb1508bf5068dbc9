// Package procfs asks a proc file system about processes.
package procfs

import (
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Dir is a descriptor of the root of a proc file system, usually a box's own.
type Dir int

// clockTick is the unit of CPU times in /proc, on every kernel that kern supports.
const clockTick = 10 * time.Millisecond

// Usage is what a set of processes has consumed.
type Usage struct {
	CPU        time.Duration
	PeakMemory int64 // bytes resident in the largest process
}

// Host is the caller's own /proc.
const Host Dir = -1

// Close closes the descriptor.
func (d Dir) Close() { unix.Close(int(d)) }

// open stays on the one file system, so a box cannot stand a file of its own in for the kernel's.
func (d Dir) open(name string) (*os.File, error) {
	how := unix.OpenHow{Flags: unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_XDEV}
	if d == Host {
		name, how.Resolve = "/proc/"+name, 0
	}
	fd, err := unix.Openat2(int(d), name, &how)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// read returns nothing for a process that has gone.
func (d Dir) read(pid int, name string) string { return d.readFile(strconv.Itoa(pid) + "/" + name) }

func (d Dir) readFile(name string) string {
	file, err := d.open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(file)
	return string(content)
}

// PIDs lists the processes.
func (d Dir) PIDs() []int { return d.numbered(".") }

func (d Dir) numbered(folder string) []int {
	dir, err := d.open(folder)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	var pids []int
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// A stat is the fields of /proc/PID/stat from the third on.
type stat []string

func (d Dir) stat(pid int) stat {
	content := d.read(pid, "stat")
	return strings.Fields(content[strings.LastIndexByte(content, ')')+1:]) // the name may hold anything
}

// number returns a field, counted as in proc_pid_stat(5).
func (s stat) number(field int) int64 {
	if field-3 >= len(s) {
		return 0
	}
	n, _ := strconv.ParseInt(s[field-3], 10, 64)
	return n
}

// cpu includes the children that the process has waited for.
func (s stat) cpu() time.Duration {
	return time.Duration(s.number(14)+s.number(15)+s.number(16)+s.number(17)) * clockTick
}

func number(content, key string) int64 {
	n, _ := strconv.ParseInt(value(content, key), 10, 64)
	return n
}

// value returns what follows "key:" in a file of such lines.
func value(content, key string) string {
	_, rest, _ := strings.Cut(content, "\n"+key+":")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(strings.TrimSuffix(line, "kB"))
}

// Usage covers every process, and the children that each has waited for.
func (d Dir) Usage() Usage {
	var usage Usage
	for _, pid := range d.PIDs() {
		usage.CPU += d.stat(pid).cpu()
		usage.PeakMemory = max(usage.PeakMemory, number(d.read(pid, "status"), "VmHWM")<<10)
	}
	return usage
}

// InForeground reports whether a process is in the foreground group of its terminal.
func (d Dir) InForeground(pid int) bool {
	s := d.stat(pid)
	return s.number(5) == s.number(8)
}

// Defaults reports whether a process is sure to leave signal to its default action.
func (d Dir) Defaults(pid int, signal unix.Signal) bool {
	// An init such as tini waits in sigtimedwait, during which its signals look
	// unblocked. It shows in one file or the other unless it keeps switching.
	for range 3 {
		status := d.read(pid, "status")
		for _, set := range []string{"SigCgt", "SigIgn", "SigBlk"} {
			if bits, err := strconv.ParseUint(value(status, set), 16, 64); err != nil || bits&(1<<(signal-1)) != 0 {
				return false
			}
		}
		if strings.Contains(d.read(pid, "wchan"), "sigtimedwait") ||
			strings.HasPrefix(d.read(pid, "syscall"), strconv.Itoa(unix.SYS_RT_SIGTIMEDWAIT)+" ") {
			return false
		}
	}
	return true
}
