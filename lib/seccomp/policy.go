// Package seccomp holds the rules for a box's system calls and compiles them to a filter.
package seccomp

//go:generate go run ./generate

import (
	"slices"

	"golang.org/x/sys/unix"
)

// An Action is what a filter returns for a call.
type Action uint32

// The actions that the rules use.
const (
	Allow       Action = unix.SECCOMP_RET_ALLOW
	Kill        Action = unix.SECCOMP_RET_KILL_PROCESS
	Missing     Action = unix.SECCOMP_RET_ERRNO | Action(unix.ENOSYS)
	Refuse      Action = unix.SECCOMP_RET_ERRNO | Action(unix.EPERM)
	Unsupported Action = unix.SECCOMP_RET_ERRNO | Action(unix.EAFNOSUPPORT)
)

// A Rule decides one call: by the first case that matches, or else by Otherwise.
type Rule struct {
	Cases     []Case
	Otherwise Action
}

// A Case matches when the bits of an argument that Mask selects lie between
// Low and High. It reads the low 32 bits, as the kernel does for all of these
// arguments; comparing 64 would let a caller hide behind the high ones.
type Case struct {
	Arg             uint32
	Mask, Low, High uint32
	Then            Action
}

const (
	everyBit  = 1<<32 - 1
	callLimit = 512 // above every native call number
)

// A Policy is an action for every call of this architecture.
type Policy struct {
	actions  [callLimit]Action
	cases    map[uint16][]Case
	unlisted Action
}

// Options choose a policy.
type Options struct {
	Denylist     bool   // allow the calls that no rule names
	Nesting      bool   // allow the calls that make a box
	Capabilities uint64 // some calls come with a capability, as in Docker
}

// nestingCalls make and enter namespaces and mounts.
var nestingCalls = []uint16{
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_SETNS, unix.SYS_UNSHARE,
	unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK,
	unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
}

// escapeCalls have no use in any box.
var escapeCalls = []uint16{
	unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_BPF,
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE,
	unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF,
}

// probedCalls are tried by ordinary programs, which manage without them.
// clone3 is here because a filter cannot read its flags.
var probedCalls = []uint16{
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	unix.SYS_CLONE3, unix.SYS_USERFAULTFD, unix.SYS_PERF_EVENT_OPEN,
	unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL, unix.SYS_SYSLOG, unix.SYS_OPEN_BY_HANDLE_AT,
}

const namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

// New returns the policy for options.
func New(options Options) *Policy {
	p := &Policy{cases: map[uint16][]Case{}, unlisted: Missing}
	if options.Denylist {
		p.unlisted = Allow
	}
	for call := range p.actions {
		p.actions[call] = p.unlisted
	}
	p.set(Allow, mobyCalls...)
	for _, granted := range mobyCapabilityCalls {
		if options.Capabilities&(1<<granted.capability) != 0 {
			p.set(Allow, granted.calls...)
		}
	}
	p.set(Kill, escapeCalls...)
	p.set(Missing, probedCalls...)
	p.set(Allow, unix.SYS_CLONE)
	if options.Nesting {
		p.set(Allow, nestingCalls...)
		p.set(Allow, unix.SYS_SETHOSTNAME, unix.SYS_SETDOMAINNAME)
	} else {
		p.set(Kill, nestingCalls...)
		p.cases[unix.SYS_CLONE] = []Case{{0, namespaceFlags, 1, everyBit, Kill}}
	}

	// Either would type into a terminal that the box was given.
	p.cases[unix.SYS_IOCTL] = []Case{equals(1, unix.TIOCSTI, Refuse), equals(1, unix.TIOCLINUX, Refuse)}
	// No namespace stands between a vsock and the hypervisor.
	p.cases[unix.SYS_SOCKET] = []Case{equals(0, unix.AF_VSOCK, Refuse)}
	if !options.Denylist {
		p.set(Unsupported, unix.SYS_SOCKET)
		p.cases[unix.SYS_SOCKET] = slices.Concat(p.cases[unix.SYS_SOCKET], mobySocketCases)
		p.set(Refuse, unix.SYS_PERSONALITY)
		p.cases[unix.SYS_PERSONALITY] = mobyPersonalityCases
	}
	return p
}

func equals(arg, value uint32, then Action) Case { return Case{arg, everyBit, value, value, then} }

func (p *Policy) set(action Action, calls ...uint16) {
	for _, call := range calls {
		p.actions[call] = action
	}
}

// Rule returns the rule for a native call.
func (p *Policy) Rule(call uint32) Rule {
	if call >= callLimit {
		return Rule{Otherwise: p.unlisted}
	}
	return Rule{p.cases[uint16(call)], p.actions[call]}
}
