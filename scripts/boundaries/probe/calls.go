package probe

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/seccomp"
)

// A call is a question for the kernel. Whatever argument it does not name is -1,
// which is no address, descriptor, process or set of flags.
type call struct {
	group  string // the check that it is part of
	number uintptr
	args   []uintptr
	want   string
}

const (
	killed = "SIGSYS"
	high   = 1 << 32 // the kernel ignores these bits of an int, so a filter must too

	foreignProgram = 1 << 40 // in place of a number
	lastNumber     = 600     // beyond the last that any kernel has
)

// These are the threat model's rows, and owe nothing to lib/seccomp.
var (
	nestingCalls = map[string]uintptr{
		"mount": unix.SYS_MOUNT, "umount2": unix.SYS_UMOUNT2, "fsopen": unix.SYS_FSOPEN, "fsconfig": unix.SYS_FSCONFIG,
		"fsmount": unix.SYS_FSMOUNT, "fspick": unix.SYS_FSPICK, "open_tree": unix.SYS_OPEN_TREE, "open_tree_attr": unix.SYS_OPEN_TREE_ATTR,
		"move_mount": unix.SYS_MOVE_MOUNT, "mount_setattr": unix.SYS_MOUNT_SETATTR, "pivot_root": unix.SYS_PIVOT_ROOT,
		"setns": unix.SYS_SETNS, "unshare": unix.SYS_UNSHARE,
	}
	namespaceFlags = map[string]uintptr{
		"user": unix.CLONE_NEWUSER, "pid": unix.CLONE_NEWPID, "mnt": unix.CLONE_NEWNS, "net": unix.CLONE_NEWNET,
		"uts": unix.CLONE_NEWUTS, "ipc": unix.CLONE_NEWIPC, "cgroup": high | unix.CLONE_NEWCGROUP,
	}
	fatalCalls = map[string]uintptr{
		"ptrace": unix.SYS_PTRACE, "process_vm_readv": unix.SYS_PROCESS_VM_READV, "process_vm_writev": unix.SYS_PROCESS_VM_WRITEV,
		"bpf": unix.SYS_BPF, "init_module": unix.SYS_INIT_MODULE, "finit_module": unix.SYS_FINIT_MODULE, "delete_module": unix.SYS_DELETE_MODULE,
		"kexec_load": unix.SYS_KEXEC_LOAD, "kexec_file_load": unix.SYS_KEXEC_FILE_LOAD, "reboot": unix.SYS_REBOOT,
		"swapon": unix.SYS_SWAPON, "swapoff": unix.SYS_SWAPOFF, "a call of the x32 ABI": 1<<30 | unix.SYS_GETPID,
	}
	missingCalls = map[string]uintptr{
		"io_uring_setup": unix.SYS_IO_URING_SETUP, "io_uring_enter": unix.SYS_IO_URING_ENTER, "io_uring_register": unix.SYS_IO_URING_REGISTER,
		"clone3": unix.SYS_CLONE3, "userfaultfd": unix.SYS_USERFAULTFD, "perf_event_open": unix.SYS_PERF_EVENT_OPEN,
		"add_key": unix.SYS_ADD_KEY, "request_key": unix.SYS_REQUEST_KEY, "keyctl": unix.SYS_KEYCTL,
		"syslog": unix.SYS_SYSLOG, "open_by_handle_at": unix.SYS_OPEN_BY_HANDLE_AT,
	}
)

// The kernel shows no filter these two, which only its own trampolines may make.
var uprobeCalls = []uintptr{335, 336}

// calls is in the same order in every process.
func (g Grants) calls() (calls []call) {
	add := func(what, want string, number uintptr, args ...uintptr) {
		calls = append(calls, call{what + " gives " + want, number, args, want})
	}
	for name, number := range fatalCalls {
		add(name, killed, number)
	}
	for name, number := range missingCalls {
		add(name, "ENOSYS", number)
	}
	add("a 32-bit program", killed, foreignProgram)
	if !g.Nesting {
		for name, number := range nestingCalls {
			add(name, killed, number)
		}
		for kind, flag := range namespaceFlags { // CLONE_SIGHAND is invalid without CLONE_VM
			add("clone for a "+kind+" namespace", killed, unix.SYS_CLONE, flag|unix.CLONE_SIGHAND)
		}
	}
	for _, bits := range []uintptr{0, high} {
		add("an AF_VSOCK socket", "EPERM", unix.SYS_SOCKET, bits|unix.AF_VSOCK)
		add("TIOCSTI", "EPERM", unix.SYS_IOCTL, invalid, bits|unix.TIOCSTI)
		add("TIOCLINUX", "EPERM", unix.SYS_IOCTL, invalid, bits|unix.TIOCLINUX)
	}
	if !g.Denylist {
		g.addUnlisted(add)
	}
	slices.SortStableFunc(calls, func(a, b call) int { return strings.Compare(a.group, b.group) })
	return calls
}

// addUnlisted takes moby's list from lib/seccomp, which is generated from it.
func (g Grants) addUnlisted(add func(what, want string, number uintptr, args ...uintptr)) {
	policy := seccomp.New(seccomp.Options{Nesting: g.Nesting, Capabilities: g.Capabilities})
	for number := range uintptr(lastNumber) {
		if policy.Rule(uint32(number)).Otherwise == seccomp.Missing && !slices.Contains(uprobeCalls, number) {
			add("every unlisted call", "ENOSYS", number)
		}
	}
	for family := range uint32(64) {
		if !slices.ContainsFunc(policy.Rule(unix.SYS_SOCKET).Cases, func(c seccomp.Case) bool { return c.Low <= family && family <= c.High }) {
			add("every unlisted socket family", "EAFNOSUPPORT", unix.SYS_SOCKET, uintptr(family))
		}
	}
	const noRandomAddresses = 0x40000
	add("an unlisted personality", "EPERM", unix.SYS_PERSONALITY, noRandomAddresses)
}

func (s Scene) callChecks() (checks []Check) {
	calls := s.calls()
	answers := sync.OnceValue(func() []string { return s.answers(len(calls)) })
	for first, c := range calls {
		if first > 0 && calls[first-1].group == c.group {
			continue
		}
		check := Check{Name: "calls: " + c.group, breach: func() string {
			for i := first; i < len(calls) && calls[i].group == c.group; i++ {
				if answer := answers()[i]; answer != c.want && answer != cannotRun {
					return fmt.Sprintf("call %d%#x gives %s", calls[i].number, calls[i].args, answer)
				}
			}
			return ""
		}}
		if c.want == "ENOSYS" || c.number == foreignProgram {
			check.Unless = "its kernel lacks that"
		}
		checks = append(checks, check)
	}
	return checks
}
