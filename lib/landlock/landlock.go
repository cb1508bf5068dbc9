// Package landlock confines a process's writes to some paths.
package landlock

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/step"
)

// Version is the kernel's Landlock ABI, or 0 if it has none.
var Version = sync.OnceValue(func() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
})

// ErrMissing is the error for a kernel without Landlock.
var ErrMissing = errors.New("this kernel has no Landlock; it takes Linux 5.13 or later, booted with landlock in its lsm= list")

// Gap says what this kernel's Landlock cannot forbid though a later one can, or is empty.
func Gap() string {
	if Version() < 3 {
		return "before Linux 6.2, Landlock cannot keep files elsewhere from being truncated"
	}
	return ""
}

// rights are those that the kernel knows, for a file and for a folder.
func rights() (file, folder uint64) {
	file = unix.LANDLOCK_ACCESS_FS_WRITE_FILE
	folder = unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_MAKE_CHAR |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_MAKE_SYM
	if Version() >= 2 {
		folder |= unix.LANDLOCK_ACCESS_FS_REFER
	}
	if Version() >= 3 {
		file |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	return file, folder | file
}

// Allow starts the name of each step that opens one of the user's paths.
const Allow = "allow writes to "

// Plan adds steps that forbid writes outside paths, and outside those of the
// devices that exist. The process must have descriptors of its own, and either no-new-privs or CAP_SYS_ADMIN.
func Plan(l *step.List, paths, devices []string) {
	const what = "forbid all other writes, with Landlock"
	file, folder := rights()
	ruleset := new(step.Slot)
	l.Add("start a Landlock ruleset", unix.SYS_LANDLOCK_CREATE_RULESET, &folder, 8, 0).Renumbering(ruleset)
	allow := func(what, path string) *step.Step {
		rules := []unix.LandlockPathBeneathAttr{{Allowed_access: folder}, {Allowed_access: file}}
		first := len(l.Steps())
		for i := range rules {
			fd := (*step.Slot)(&rules[i].Parent_fd)
			l.Add(what, unix.SYS_OPENAT, unix.AT_FDCWD, path, unix.O_PATH|unix.O_CLOEXEC).Renumbering(fd)
			rule := l.Add(what, unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, &rules[i], 0)
			if i == 0 {
				rule.Tolerate(unix.EINVAL) // it is not a folder
			}
			l.Add(what, unix.SYS_CLOSE, fd)
		}
		return l.Steps()[first].Skipping(uint8(len(l.Steps()) - first - 1))
	}
	for _, path := range paths {
		allow(Allow+path, path)
	}
	for _, path := range devices {
		allow("", path).Tolerate(unix.ENOENT)
	}
	l.Add(what, unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
}
