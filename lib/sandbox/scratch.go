package sandbox

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/step"
	"kern/lib/tree"
)

// scratchDir, in the state directory, holds a folder for each box whose files are thrown away.
const scratchDir = "scratch"

// A scratch is one box's folder. A lock on it says that the box has a keeper.
type scratch struct {
	parent, name string
	lock         step.Slot
}

func newScratch(parent, name string) *scratch { return &scratch{parent, name, -1} }

func (s *scratch) planCreation(l *step.List, path string) {
	const what = "create the writable layer"
	l.Add(what, unix.SYS_MKDIRAT, unix.AT_FDCWD, path, 0o700)
	l.Add(what, unix.SYS_OPENAT, unix.AT_FDCWD, path, unix.O_DIRECTORY|unix.O_CLOEXEC).Into(&s.lock)
	l.Add(what, unix.SYS_FLOCK, &s.lock, unix.LOCK_EX)
}

// untouchedDirs are the folders of a box that wrote nothing, children first.
var untouchedDirs = []string{"/work/work/incompat/volatile", "/work/work/incompat", "/work/work", "/work", "/upper"}

// planRemoval removes an untouched folder with a few calls, and has the keeper
// become a Go program only for one that holds files.
func (s *scratch) planRemoval(k *step.List) {
	const what = "remove the writable layer"
	k.Add(what, unix.SYS_CHDIR, s.parent)
	k.Add(what, unix.SYS_UNLINKAT, unix.AT_FDCWD, s.name+untouchedDirs[0]+"/dirty", 0).Tolerate(unix.ENOENT)
	for _, dir := range untouchedDirs {
		k.Add(what, unix.SYS_UNLINKAT, unix.AT_FDCWD, s.name+dir, unix.AT_REMOVEDIR).Tolerate(unix.ENOENT, unix.ENOTEMPTY)
	}
	k.Add(what, unix.SYS_UNLINKAT, unix.AT_FDCWD, s.name, unix.AT_REMOVEDIR).Tolerate(unix.ENOTEMPTY).Skipping(1)
	k.Add("", unix.SYS_EXIT, 0)

	// Only ambient capabilities survive an exec where the caller is not the box's root.
	const needed = 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
	k.Add("", unix.SYS_CAPSET, &capabilityHeader, &[2]unix.CapUserData{{Effective: needed, Permitted: needed, Inheritable: needed}})
	k.Add("", unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, unix.CAP_DAC_OVERRIDE, 0, 0)
	k.Add("", unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, unix.CAP_FOWNER, 0, 0)
	k.Add(what, unix.SYS_EXECVE, "/proc/self/exe", k.Strings([]string{sweeperName, s.name}), k.Strings(nil))
}

const sweeperName = "kern-sweeper"

// sweep removes the folder called own from the working folder, and any whose
// keeper was killed before it could.
func sweep(own string) {
	_ = tree.Remove(own) // nobody is left to tell, and the next sweep tries again
	entries, _ := os.ReadDir(".")
	for _, entry := range entries {
		removeIfAbandoned(entry.Name())
	}
}

func removeIfAbandoned(path string) {
	dir, err := os.Open(path)
	if err != nil {
		return
	}
	defer dir.Close()
	// A box locks its folder before it puts anything there, so an empty one may be only just made.
	if _, err := dir.Readdirnames(1); err != nil {
		if info, err := dir.Stat(); err != nil || time.Since(info.ModTime()) < time.Minute {
			return
		}
	}
	if unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		_ = tree.Remove(path)
	}
}
