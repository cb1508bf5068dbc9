package sandbox

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kern/lib/boxstore"
	"kern/lib/state"
	"kern/lib/step"
	"kern/lib/tree"
)

// What is in the folder of a box that wrote nothing, children first.
var (
	untouchedFiles = []string{boxstore.SpecFile, boxstore.StatusFile, boxstore.ControlSocket, "work/work/incompat/volatile/dirty"}
	untouchedDirs  = []string{"work/work/incompat/volatile", "work/work/incompat", "work/work", "work", boxstore.UpperDir}
)

// planRemoval deletes the box's folder if that is among the scratch ones. An
// untouched one takes a few calls; for any other the keeper becomes a Go program.
func planRemoval(k *step.List, dir state.Dir, id string) {
	removeUntouched(k, dir, id).Tolerate(unix.ENOTEMPTY).Skipping(1)
	k.Add("", unix.SYS_EXIT, 0)

	// Only ambient capabilities survive an exec where the caller is not the box's root.
	const needed = 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
	k.Add("", unix.SYS_CAPSET, &capabilityHeader, &[2]unix.CapUserData{{Effective: needed, Permitted: needed, Inheritable: needed}})
	k.Add("", unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, unix.CAP_DAC_OVERRIDE, 0, 0)
	k.Add("", unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, unix.CAP_FOWNER, 0, 0)
	k.Add("", unix.SYS_FCNTL, keeperFolderFD, unix.F_SETFD, 0).Tolerate(unix.EBADF)
	k.Add("", unix.SYS_EXECVE, "/proc/self/exe", k.Strings([]string{sweeperName, id}), k.Strings(nil))
}

// removeUntouched returns its last step, which fails if anything else is in the folder.
func removeUntouched(k *step.List, dir state.Dir, id string) *step.Step {
	k.Add("", unix.SYS_CHDIR, dir.Path(boxstore.ScratchDir, id))
	for _, file := range untouchedFiles {
		k.Add("", unix.SYS_UNLINKAT, unix.AT_FDCWD, file, 0).Tolerate(unix.ENOENT)
	}
	for _, dir := range untouchedDirs {
		k.Add("", unix.SYS_UNLINKAT, unix.AT_FDCWD, dir, unix.AT_REMOVEDIR).Tolerate(unix.ENOENT, unix.ENOTEMPTY)
	}
	k.Add("", unix.SYS_CHDIR, "..")
	return k.Add("", unix.SYS_UNLINKAT, unix.AT_FDCWD, id, unix.AT_REMOVEDIR)
}

const sweeperName = "kern-sweeper"

// sweep deletes the keeper's own folder, whose lock it has, and any whose keeper
// was killed. Nobody is left to tell of an error, and the next sweep tries again.
func sweep(id string) {
	_, _ = tree.Remove(id)
	// One at a time, or thousands of boxes that end together would each look at all the others.
	if _, err := state.OpenLocked(".", unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return
	}
	if scratch, err := os.Getwd(); err == nil {
		_, _, _ = boxstore.Store{State: state.Dir(filepath.Dir(scratch))}.Sweep()
	}
}
