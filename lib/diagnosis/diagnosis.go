// Package diagnosis names the setting of the host, or of a container around
// kern, that is behind a failure, and the fix. A box that fails and kern doctor both speak through it.
package diagnosis

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/step"
)

// A Stage is a part of a box's set-up that has causes of failure of its own.
type Stage int

// The stages.
const (
	Other         Stage = iota
	UserNamespace       // creating it
	IDMaps
	Mounting    // the first mount of any kind
	KernelFiles // mounting /proc or /sys
	Layers      // mounting the overlay
	Seccomp
)

// ErrKilled stands for the SIGSYS with which a seccomp filter ends a process.
var ErrKilled = errors.New("killed for a forbidden system call")

// containerFlags come together, since each of a container's rules hides the next.
const containerFlags = `To run boxes in a container, start it with:
  Docker: --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
  Podman: --security-opt unmask=ALL --security-opt label=disable
  kern:   --privileged
and put KERN_STATE_DIR on a volume.`

// Explain adds the likely cause and the fix to an error, if it knows of any.
func Explain(stage Stage, err error) error {
	failed, isStep := errors.AsType[*step.Step](err)
	creating, denied := stage == UserNamespace, errors.Is(err, os.ErrPermission)
	since := func(cause string) error { return fmt.Errorf("%w; %s", err, cause) }
	contained := func(cause string) error { return &cli.Hinted{Err: since(cause), Hint: containerFlags} }
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrKilled):
		return contained("a seccomp filter around kern forbids making a box (kern: --privileged; systemd: SystemCallFilter=)")
	case errors.Is(err, unix.ENOSYS):
		return since("kern needs Linux 5.11 or later, and no seccomp filter around it that hides its calls")
	case errors.Is(err, unix.ENOSPC) && (creating || isStep && strings.Contains(failed.What, " namespace")):
		return &cli.Hinted{Err: since("raise the user.max_*_namespaces sysctls"), Hint: namespaceLimits()}
	case errors.Is(err, unix.EINVAL) && creating:
		return since("kern needs a kernel with CONFIG_USER_NS and CONFIG_PID_NS, and cannot run under qemu-user")
	case errors.Is(err, unix.EINVAL) && stage == Seccomp:
		return since("kern needs a kernel with CONFIG_SECCOMP_FILTER")
	case errors.Is(err, unix.ENODEV) && stage == Layers:
		return since(Module("overlay", "CONFIG_OVERLAY_FS"))
	// AppArmor refuses a namespace with EACCES, so there EPERM has another cause.
	case denied && !(creating && errors.Is(err, unix.EPERM)) && restrictedByAppArmor():
		return &cli.Hinted{
			Err:  since("kernel.apparmor_restrict_unprivileged_userns=1 forbids this unless an AppArmor profile allows it"),
			Hint: appArmorFix(),
		}
	case denied && creating && os.Geteuid() != 0 && sysctl("kernel.unprivileged_userns_clone") == "0":
		return &cli.Hinted{Err: since("set the sysctl kernel.unprivileged_userns_clone=1"), Hint: setSysctls("kernel.unprivileged_userns_clone=1")}
	case denied && creating:
		return contained("a chroot or a container around kern forbids it (Docker: --security-opt seccomp=unconfined; kern: --privileged)")
	case denied && stage == KernelFiles:
		return contained("a container around kern hides parts of it (Docker: --security-opt systempaths=unconfined; Podman: --security-opt unmask=ALL)")
	case denied && stage == Mounting:
		return contained("a security profile around kern forbids mounting (Docker: --security-opt apparmor=unconfined)")
	case stage == IDMaps && os.Geteuid() != 0 && hasNoNewPrivs():
		return &cli.Hinted{Err: err, Hint: "kern was started with no_new_privs, which disarms set-uid programs. Start it without\n" +
			"NoNewPrivileges= (systemd) or --security-opt no-new-privileges (Docker)."}
	}
	return err
}

// Overlay explains an overlay that the kernel finds invalid. fromFolder is for one of a --rootfs.
func Overlay(err error, stateDir string, fromFolder bool) error {
	var disk unix.Statfs_t
	unfit := []int64{unix.OVERLAYFS_SUPER_MAGIC, unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.ECRYPTFS_SUPER_MAGIC, unix.V9FS_MAGIC}
	if unix.Statfs(stateDir, &disk) == nil && slices.Contains(unfit, disk.Type) {
		return UnfitState(err, stateDir)
	}
	if fromFolder {
		return fmt.Errorf("%w; a --rootfs folder must have no mounts below it (for the host's programs use --image host)", err)
	}
	return fmt.Errorf("%w; kern needs Linux 5.11 or later, and dmesg may say more", err)
}

// UnfitState blames the file system of the state directory.
func UnfitState(err error, stateDir string) error {
	return fmt.Errorf("%w; the file system of %s cannot hold a writable layer, so set KERN_STATE_DIR to a folder on a local disk", err, stateDir)
}

// Module is the fix for a part of the kernel that is absent.
func Module(name, option string) string {
	return "run 'sudo modprobe " + name + "' on the host, or use a kernel with " + option
}

func hasNoNewPrivs() bool {
	set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	return set == 1
}
