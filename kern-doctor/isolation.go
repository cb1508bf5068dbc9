package main

import (
	"fmt"

	"golang.org/x/sys/unix"

	"kern/lib/diagnosis"
	"kern/lib/landlock"
	"kern/lib/procfs"
	"kern/lib/seccomp"
	"kern/lib/step"
)

// tryUserNamespace has a go-between make it, since a filter around kern may kill whoever asks.
func tryUserNamespace() (string, error) {
	t := newTrial(diagnosis.UserNamespace, 0)
	t.Spawn("create the user and PID namespaces", keeperNamespaces, 0, step.NewList(0, false), new(step.Slot))
	t.Add("wait for the trial", unix.SYS_WAIT4, -1, 0, 0, 0)
	return "created one, with a PID namespace", t.run()
}

func (t trial) ownMounts() {
	t.Add("create the mount, IPC, UTS and cgroup namespaces", unix.SYS_UNSHARE,
		unix.CLONE_NEWNS|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS|unix.CLONE_NEWCGROUP)
	t.Add("make every mount private", unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_PRIVATE, 0)
}

func (t trial) ownNetwork() {
	t.Add("create the network namespace", unix.SYS_UNSHARE, unix.CLONE_NEWNET)
}

func tryMounts() (string, error) {
	t := newTrial(diagnosis.Mounting, keeperNamespaces)
	t.ownMounts()
	return "made a private mount namespace", t.run()
}

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

func tryProc() (string, error) {
	t := newTrial(diagnosis.KernelFiles, keeperNamespaces)
	t.ownMounts()
	t.Add("mount /proc", unix.SYS_MOUNT, "proc", "/proc", "proc", inert|procfs.AtimeFlags("/proc"), 0)
	return "mounted a new /proc", t.run()
}

func trySys() (string, error) {
	t := newTrial(diagnosis.KernelFiles, keeperNamespaces)
	t.ownMounts()
	t.ownNetwork()
	t.Add("mount /sys", unix.SYS_MOUNT, "sysfs", "/sys", "sysfs", inert|unix.MS_RDONLY|procfs.AtimeFlags("/sys"), 0)
	return "mounted a new /sys", t.run()
}

func trySeccomp() (string, error) {
	filter := seccomp.New(seccomp.Options{}).Compile()
	t := confinable(diagnosis.Seccomp)
	t.Add("install the seccomp allowlist", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
	// With no filter, this descriptor gives EBADF.
	return "installed the allowlist, and it refused a call", t.runRefused(unix.EPERM, unix.SYS_IOCTL, -1, unix.TIOCSTI, 0)
}

func tryLandlock() (string, error) {
	if landlock.Version() == 0 {
		return "", withCommands(fmt.Errorf("--landlock-rw is refused: %w", landlock.ErrMissing))
	}
	t := confinable(diagnosis.Other)
	landlock.Plan(t.List, nil, nil)
	if err := t.runRefused(unix.EACCES, unix.SYS_OPENAT, unix.AT_FDCWD, "/dev/null", unix.O_WRONLY); err != nil {
		return "", err
	} else if gap := landlock.Gap(); gap != "" {
		return "", fmt.Errorf("version %d refused a write, but %s; use a later kernel", landlock.Version(), gap)
	}
	return fmt.Sprintf("version %d refused a write", landlock.Version()), nil
}

// confinable is a trial that may confine itself, with no namespace.
func confinable(stage diagnosis.Stage) trial {
	t := newTrial(stage, 0)
	t.Add("forbid new privileges", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	return t
}
