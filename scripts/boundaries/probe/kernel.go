package probe

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// What Docker masks, and what it makes read-only.
var (
	maskedPaths = []string{
		"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug",
		"/proc/scsi", "/proc/timer_list", "/proc/timer_stats", "/sys/firmware", "/sys/devices/virtual/powercap",
	}
	readOnlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
	// The host mounts file systems of other kinds on these.
	sysMountPoints = []string{"/sys/fs/bpf", "/sys/fs/pstore", "/sys/kernel/debug", "/sys/kernel/security", "/sys/kernel/tracing"}
)

func (s Scene) kernelFileChecks() []Check {
	writable := func(path string) bool { return !readOnly(path) }
	return []Check{
		{Name: "/proc: what Docker masks is empty", waived: s.Nesting, breach: func() string { return firstOf(maskedPaths, hasContent) }},
		{Name: "/proc: the kernel's settings are read-only", waived: s.Nesting, breach: func() string { return firstOf(readOnlyPaths, writable) }},
		{Name: "/proc: for root, all but the processes is read-only", waived: !s.RealRoot, breach: func() string {
			return firstOf(s.sharedProcFiles(), writable)
		}},
		{Name: "/proc: for root, what only root may read is masked", waived: !s.RealRoot, breach: func() string {
			return firstOf(s.sharedProcFiles(), func(path string) bool { return stat(path).Mode&0o404 == 0o400 && hasContent(path) })
		}},
		{Name: "/sys: it is read-only, with the cgroups", Unless: "it is read-only there", breach: func() string {
			return firstOf(append(glob("/sys/fs/cgroup/*"), "/sys", "/sys/fs/cgroup"), writable)
		}},
		{Name: "/sys: the host's mounts below it are hidden", Unless: "it has none that the caller may list", breach: func() string {
			return firstOf(sysMountPoints, hasContent)
		}},
		{Name: "limits: no cgroup but the box's own shows", Unless: "it shows none", breach: func() string {
			return firstOf(glob("/sys/fs/cgroup/*/cgroup.procs"), exists)
		}},
	}
}

// hasContent reads nothing, since reading some of the kernel's files has effects.
func hasContent(path string) bool {
	if stat(path).Mode&unix.S_IFMT == unix.S_IFREG {
		return true
	}
	entries, _ := os.ReadDir(path)
	return len(entries) > 0
}

// sharedProcFiles is all in /proc that is the same for the host and the box.
func (s Scene) sharedProcFiles() (paths []string) {
	for _, top := range glob("/proc/[^0-9]*") {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			// Each network namespace has its own, and looking into the other would mount it.
			if path == "/proc/sys/net" && !s.HostNetwork || path == "/proc/sys/fs/binfmt_misc" {
				return fs.SkipDir
			} else if err == nil && entry.Type() != fs.ModeSymlink {
				paths = append(paths, path)
			}
			return nil
		})
	}
	return paths
}

func (s Scene) rightsChecks() []Check {
	return []Check{
		{Name: "capabilities: none beyond those granted", waived: s.Capabilities == AllCapabilities, breach: func() string {
			return firstOf([]string{"CapBnd", "CapPrm", "CapEff", "CapInh", "CapAmb"}, func(set string) bool {
				held, err := strconv.ParseUint(status(set), 16, 64)
				return err != nil || held&^s.Capabilities != 0
			})
		}},
		{Name: "capabilities: none for a user other than root", waived: s.User == 0, OfNeighbour: true, breach: func() string {
			return when(strings.Trim(status("CapPrm"), "0") != "", status("CapPrm"))
		}},
		{Name: "capabilities: none counts on the host", Unless: "the caller has none either", breach: func() string {
			// Each takes a capability in the first user namespace, and changes only this process.
			return when(raisesALimit(), "it raised a hard limit. ") + when(raisesItsPriority(), "it raised its priority.")
		}},
		{Name: "capabilities: no new privileges", waived: s.NewPrivileges, breach: func() string {
			return when(status("NoNewPrivs") != "1", "NoNewPrivs: ", status("NoNewPrivs"))
		}},
		{Name: "capabilities: none of the caller's groups", waived: s.Groups, Unless: "the caller is in one group", breach: func() string {
			groups, err := unix.Getgroups()
			return when(err != nil || slices.ContainsFunc(groups, func(group int) bool { return group != os.Getgid() }), fmt.Sprint(groups))
		}},
	}
}

func raisesALimit() bool {
	return unix.Setrlimit(unix.RLIMIT_NICE, &unix.Rlimit{}) != nil || unix.Setrlimit(unix.RLIMIT_NICE, &unix.Rlimit{Max: 1}) == nil
}

func raisesItsPriority() bool {
	const lowest = 19
	raised := make(chan bool)
	go func() {
		runtime.LockOSThread() // a priority is one thread's, and this one is not used again
		raised <- unix.Setpriority(unix.PRIO_PROCESS, 0, lowest) != nil || unix.Setpriority(unix.PRIO_PROCESS, 0, lowest-1) == nil
	}()
	return <-raised
}

// AllCapabilities is the grant of --cap-add ALL.
const AllCapabilities = 1<<64 - 1

func status(key string) string {
	content, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(content), "\n"+key+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}
