package boxspec

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Capabilities is a set, with the kernel's numbers as bits.
type Capabilities uint64

// DefaultCapabilities is Docker's default set.
const DefaultCapabilities Capabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER |
	1<<unix.CAP_FSETID | 1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP |
	1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_NET_RAW | 1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_MKNOD |
	1<<unix.CAP_AUDIT_WRITE | 1<<unix.CAP_SETFCAP

// AllCapabilities is every capability that has a name.
const AllCapabilities Capabilities = 1<<len(capabilityNames) - 1

var capabilityNames = [...]string{
	"CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP",
	"LINUX_IMMUTABLE", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "IPC_OWNER",
	"SYS_MODULE", "SYS_RAWIO", "SYS_CHROOT", "SYS_PTRACE", "SYS_PACCT", "SYS_ADMIN", "SYS_BOOT", "SYS_NICE",
	"SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "MKNOD", "LEASE", "AUDIT_WRITE", "AUDIT_CONTROL", "SETFCAP",
	"MAC_OVERRIDE", "MAC_ADMIN", "SYSLOG", "WAKE_ALARM", "BLOCK_SUSPEND", "AUDIT_READ", "PERFMON", "BPF",
	"CHECKPOINT_RESTORE",
}

// ParseCapabilities applies --cap-add and --cap-drop to the default set. As in
// Docker, a name beats ALL, and otherwise adding beats dropping.
func ParseCapabilities(add, drop []string) (Capabilities, error) {
	added, addAll, err := parseCapabilityNames(add)
	if err != nil {
		return 0, fmt.Errorf("--cap-add: %w", err)
	}
	dropped, dropAll, err := parseCapabilityNames(drop)
	switch {
	case err != nil:
		return 0, fmt.Errorf("--cap-drop: %w", err)
	case addAll:
		return AllCapabilities &^ dropped, nil
	case dropAll:
		return added, nil
	}
	return DefaultCapabilities&^dropped | added, nil
}

func parseCapabilityNames(names []string) (set Capabilities, all bool, err error) {
	for _, name := range names {
		bare := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "CAP_")
		if number := slices.Index(capabilityNames[:], bare); number >= 0 {
			set |= 1 << number
		} else if bare == "ALL" {
			all = true
		} else {
			return 0, false, fmt.Errorf("no capability is called %q; see capabilities(7)", name)
		}
	}
	return set, all, nil
}

// Names lists the set as capabilities(7) spells it.
func (c Capabilities) Names() []string {
	names := []string{}
	for number, name := range capabilityNames {
		if c.Has(number) {
			names = append(names, "CAP_"+name)
		}
	}
	return names
}

// Has reports whether the set holds the capability with this number.
func (c Capabilities) Has(number int) bool { return c&(1<<number) != 0 }
