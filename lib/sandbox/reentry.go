package sandbox

import (
	"bytes"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kern/lib/cgroup"
	"kern/lib/cli"
)

// HandleReentry must be the first call of any program that starts boxes. Its
// children are copies of that program until they exec, so /proc/self/exe leads
// back to it: on purpose for the keeper, and by a trick for a hostile image.
func HandleReentry() {
	if os.Getpid() != 1 {
		if len(os.Args) == 2 && os.Args[0] == enderName {
			endDescendants(cgroup.Group(os.Args[1]))
			os.Exit(0)
		}
		return
	}
	// The keeper's /proc is the host's, where it is not number 1.
	if self, _ := os.Readlink("/proc/self"); self == "1" {
		if reachedFromOutside() {
			// Going on would hand the box a writable path to the host's executable.
			cli.Notice("the box's command leads to /proc/self/exe, which is kern itself; refusing to run it")
			os.Exit(cli.ExitCannotExecute)
		}
		return
	}
	if len(os.Args) == 2 && os.Args[0] == sweeperName {
		sweep(os.Args[1])
		os.Exit(0)
	}
}

// reachedFromOutside reports whether the running executable is on a mount of another namespace.
func reachedFromOutside() bool {
	var exe unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, "/proc/self/exe", 0, unix.STATX_MNT_ID, &exe) != nil {
		return false
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	return err != nil || !bytes.Contains(append([]byte{'\n'}, mounts...), fmt.Appendf(nil, "\n%d ", exe.Mnt_id))
}
