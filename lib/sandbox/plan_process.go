package sandbox

import (
	"fmt"
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/landlock"
	"kern/lib/limit"
	"kern/lib/seccomp"
	"kern/lib/step"
)

var capabilityHeader = unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}

// planProcess gives a process inside the box its folder, session and descriptors.
// The pipe in report, if any, becomes reportFD.
func planProcess(l *step.List, process *boxspec.Process, stdio Stdio, terminal *terminalSlots, report *step.Slot) {
	what := "enter the working folder " + process.Workdir
	l.Add(what, unix.SYS_FCHDIR, openInBox(l, what, process.Workdir))
	l.Add("start a session", unix.SYS_SETSID)
	if process.Terminal {
		l.Add("take the terminal", unix.SYS_IOCTL, &terminal.slave, unix.TIOCSCTTY, 0)
	}
	planStdio(l, process, stdio, terminal, report)
	l.Add("", unix.SYS_UMASK, 0o022)
	l.UnblockSignals()
}

func planStdio(l *step.List, process *boxspec.Process, stdio Stdio, terminal *terminalSlots, report *step.Slot) {
	const what = "connect stdin, stdout and stderr, and close every other descriptor"
	null := new(step.Slot)
	if !process.Terminal && min(stdio.In, stdio.Out, stdio.Err) == Null {
		l.Add(what, unix.SYS_OPENAT, unix.AT_FDCWD, "/dev/null", unix.O_RDWR|unix.O_CLOEXEC).Into(null)
	}
	l.Add(what, unix.SYS_UNSHARE, unix.CLONE_FILES)
	for number, fd := range []int{stdio.In, stdio.Out, stdio.Err} {
		var source any = fd
		if process.Terminal {
			source = &terminal.slave
		} else if fd == Null {
			source = null
		}
		l.Add(what, unix.SYS_DUP3, source, number, 0)
	}
	first := 3
	if report != nil {
		first++
		l.Add(what, unix.SYS_DUP3, report, reportFD, 0).Renumbering(report)
	}
	// Closing on exec would be too late: the command's path may lead through /proc/self/fd.
	l.Add(what, unix.SYS_CLOSE_RANGE, first, math.MaxInt32, 0)
}

// dataSinks stay writable under Landlock, since programs expect that and they store nothing.
var dataSinks = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/tty"}

// planConfinement takes from a process that has every capability all but what the box allows.
func planConfinement(l *step.List, spec *boxspec.Spec, user boxspec.User, limits *limit.Enforcer) {
	confinement := &spec.Confinement
	l.KeepFileLimit()
	planUlimits(l, confinement.Ulimits, limits.TaskRlimit(user.UID == spec.IDs.Caller.UID))
	limits.PlanWatchable(l)
	if len(confinement.LandlockRW) > 0 {
		devices := append(slices.Clone(dataSinks), "/dev/pts", "/dev/console")
		for _, granted := range spec.Devices {
			devices = append(devices, granted.Target())
		}
		landlock.Plan(l, confinement.LandlockRW, devices)
	}
	// Past the named ones, until the kernel says that it has no more.
	for number := range 64 {
		if !confinement.Capabilities.Has(number) {
			drop := l.Add("drop capabilities", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, number).Tolerate(unix.EINVAL)
			if !boxspec.AllCapabilities.Has(number) {
				drop.Skipping(uint8(63 - number))
			}
		}
	}
	if confinement.NoNewPrivileges {
		l.Add("forbid new privileges", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	}
	// Before the change of user: without no-new-privs, a filter takes CAP_SYS_ADMIN.
	planSeccomp(l, confinement)

	what := fmt.Sprintf("become user %s", user.Owner)
	if !spec.IDs.Single() && len(spec.Devices) == 0 { // the caller's groups are what opens a device
		l.Add(what, unix.SYS_SETGROUPS, len(user.Groups), user.Groups)
	}
	l.Add(what, unix.SYS_SETRESGID, user.GID, user.GID, user.GID)
	l.Add(what, unix.SYS_SETRESUID, user.UID, user.UID, user.UID)
	held := new([2]unix.CapUserData)
	if user.UID == 0 {
		for i := range held {
			bits := uint32(confinement.Capabilities >> (32 * i))
			held[i] = unix.CapUserData{Effective: bits, Permitted: bits}
		}
	}
	l.Add(what, unix.SYS_CAPSET, &capabilityHeader, held)
}

const setLimit = "set the limit "

// planUlimits lets --ulimit nproc lower the cap on tasks, if there is one, but not raise it.
func planUlimits(l *step.List, ulimits []boxspec.Ulimit, tasks *unix.Rlimit) {
	if tasks != nil {
		l.Add(setLimit+"nproc", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NPROC, tasks, 0)
	}
	for _, ulimit := range ulimits {
		value := &unix.Rlimit{Cur: ulimit.Soft, Max: ulimit.Hard}
		if tasks != nil && ulimit.Resource() == unix.RLIMIT_NPROC {
			value.Cur, value.Max = min(value.Cur, tasks.Cur), min(value.Max, tasks.Max)
		}
		l.Add(setLimit+ulimit.Name, unix.SYS_PRLIMIT64, 0, ulimit.Resource(), value, 0)
	}
}

func planSeccomp(l *step.List, confinement *boxspec.Confinement) {
	filter := seccomp.New(seccomp.Options{
		Denylist:     confinement.Denylist,
		Nesting:      confinement.Nesting,
		Capabilities: uint64(confinement.Capabilities),
	}).Compile()
	what := "install the seccomp allowlist"
	if confinement.Denylist {
		what = "install the seccomp denylist"
	}
	l.Add(what, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}

// terminalSlots hold the two ends of a terminal from the box's own devpts.
type terminalSlots struct{ master, slave step.Slot }

// planOpening sizes the terminal before any program can ask.
func (t *terminalSlots) planOpening(l *step.List, owner uint32, size unix.Winsize) {
	const what, flags = "open a terminal", unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	// /dev/pts is a mount, so a running box cannot put anything else at this path.
	l.Add(what, unix.SYS_OPENAT, unix.AT_FDCWD, "/dev/pts/ptmx", flags).Into(&t.master)
	l.Add(what, unix.SYS_IOCTL, &t.master, unix.TIOCSPTLCK, new(int32))
	l.Add(what, unix.SYS_IOCTL, &t.master, unix.TIOCSWINSZ, &size)
	l.Add(what, unix.SYS_IOCTL, &t.master, unix.TIOCGPTPEER, flags).Into(&t.slave)
	l.Add(what, unix.SYS_FCHOWN, &t.slave, owner, -1)
}
