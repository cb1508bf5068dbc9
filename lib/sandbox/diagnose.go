package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/landlock"
	"kern/lib/step"
)

type namespaceError struct{ error }

func (e *namespaceError) Error() string { return "cannot " + createKeeper + ": " + e.error.Error() }
func (e *namespaceError) Unwrap() error { return e.error }

// explain adds the likely cause and the fix to a step that failed.
func (p *Process) explain(err error) error {
	failed, ok := errors.AsType[*step.Step](err)
	if !ok {
		return p.explainExec(p.commandErr, true)
	}
	errno := failed.Errno()
	switch {
	case isExecAttempt(failed):
		return p.explainExec(errno, false)
	case failed.What == joinBox && errno == unix.ESRCH, failed.What == startInBox && errno == unix.ENOMEM:
		return errors.New("the box has just ended")
	case failed.What == startInBox && errno == unix.EAGAIN:
		return errFull
	case strings.HasPrefix(failed.What, landlock.Allow) && errno == unix.ENOENT:
		return fmt.Errorf("%w; a path for --landlock-rw must exist where the command runs", err)
	case failed.What == "":
		err = fmt.Errorf("cannot set up the box: system call %d: %w", failed.Call(), errno)
	case strings.HasPrefix(failed.What, setLimit) && errno == unix.EPERM:
		return fmt.Errorf("%w; a box cannot exceed your own hard limit (see ulimit -Ha)", err)
	case strings.HasPrefix(failed.What, "create /") && errno == unix.EROFS:
		return fmt.Errorf("%w; it lies in a read-only mount, so create it there first", err)
	case strings.HasPrefix(failed.What, mountOverlay) && errno == unix.EINVAL:
		return p.explainOverlay(err)
	}
	return diagnose(err)
}

func (p *Process) explainOverlay(err error) error {
	var disk unix.Statfs_t
	unfit := []int64{unix.OVERLAYFS_SUPER_MAGIC, unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.ECRYPTFS_SUPER_MAGIC, unix.V9FS_MAGIC}
	if unix.Statfs(string(p.state), &disk) == nil && slices.Contains(unfit, disk.Type) {
		return fmt.Errorf("%w; the file system of %s cannot hold a writable layer, so set KERN_STATE_DIR to a folder on a local disk", err, p.state)
	}
	if p.root.Folder != "" {
		return fmt.Errorf("%w; a --rootfs folder must have no mounts below it (for the host's programs use --image host)", err)
	}
	return fmt.Errorf("%w; kern needs Linux 5.11 or later, and dmesg may say more", err)
}

// explainExec tells a command that is absent from one that cannot run, over every folder of PATH.
func (p *Process) explainExec(errno unix.Errno, found bool) error {
	missing := errno == unix.ENOENT || errno == unix.ENOTDIR
	if missing && !found && slices.ContainsFunc(p.lists[len(p.lists)-1].Steps(), func(s step.Step) bool {
		return isExecAttempt(&s) && s.Errno() == unix.EACCES
	}) {
		errno, missing = unix.EACCES, false
	}
	var platform string
	if p.root != nil {
		platform, found = p.root.Platform, found || slices.ContainsFunc(commandPaths(p.spec), p.inImage)
	}
	code, cause := cli.ExitCannotExecute, errno.Error()
	switch {
	case missing && found:
		code, cause = cli.ExitNotFound, "its interpreter is not in the box; check its #! line (CRLF line ends?) or its dynamic loader"
	case missing && p.onHost:
		code, cause = cli.ExitNotFound, "not found, or its interpreter is not"
	case missing:
		code, cause = cli.ExitNotFound, "not found in the box"
	case errno == unix.EACCES:
		cause += "; it must be a file with execute permission"
	case errno == unix.ENOEXEC && platform != "" && !strings.HasPrefix(platform, "linux/"+runtime.GOARCH):
		cause += "; the image is for " + platform + ", so pull it again without --platform"
	case errno == unix.ENOEXEC:
		cause += "; a script needs a #! line"
	}
	return &cli.Exit{Code: code, Err: fmt.Errorf("cannot execute %s: %s", p.spec.Args[0], cause)}
}

func (p *Process) inImage(name string) bool {
	if !path.IsAbs(name) {
		name = path.Join(p.spec.Workdir, name)
	}
	resolved, err := p.root.Files.Resolve(name, nil)
	if err != nil {
		return false
	}
	entry, _ := p.root.Files.Lstat(resolved)
	return entry != nil
}

const appArmorProfile = `Save this as /etc/apparmor.d/%[1]s and run: sudo apparmor_parser -r /etc/apparmor.d/%[1]s

abi <abi/4.0>,
include <tunables/global>
profile %[1]s %[2]q flags=(unconfined) {
  userns,
}`

// diagnose names the setting of the host, or of a container around kern, that is behind a refusal.
func diagnose(err error) error {
	failed, isStep := errors.AsType[*step.Step](err)
	_, isNamespace := errors.AsType[*namespaceError](err)
	denied := errors.Is(err, os.ErrPermission)
	switch {
	case errors.Is(err, unix.ENOSYS):
		return fmt.Errorf("%w; kern needs Linux 5.11 or later, and no seccomp filter around it that hides its calls", err)
	case errors.Is(err, unix.ENOSPC) && (isNamespace || isStep && strings.Contains(failed.What, " namespace")):
		return fmt.Errorf("%w; raise the user.max_*_namespaces sysctls", err)
	case denied && os.Geteuid() != 0 && kernelSetting("apparmor_restrict_unprivileged_userns") == "1":
		self, _ := os.Executable()
		return &cli.Hinted{
			Err:  fmt.Errorf("%w; kernel.apparmor_restrict_unprivileged_userns=1 forbids this unless an AppArmor profile allows it", err),
			Hint: fmt.Sprintf(appArmorProfile, path.Base(self), self),
		}
	case denied && isNamespace && kernelSetting("unprivileged_userns_clone") == "0":
		return fmt.Errorf("%w; set the sysctl kernel.unprivileged_userns_clone=1", err)
	case denied && isNamespace:
		return fmt.Errorf("%w; a chroot or a container around kern forbids it (Docker: --security-opt seccomp=unconfined; kern: --privileged)", err)
	case denied && isStep && (failed.What == mountProc || failed.What == mountSys):
		return fmt.Errorf("%w; a container around kern hides parts of it (Docker: --security-opt systempaths=unconfined; Podman: --security-opt unmask=ALL)", err)
	case denied && isStep && failed.What == makePrivate:
		return fmt.Errorf("%w; a security profile around kern forbids mounting (Docker: --security-opt apparmor=unconfined)", err)
	}
	return err
}

func kernelSetting(name string) string {
	value, _ := os.ReadFile("/proc/sys/kernel/" + name)
	return strings.TrimSpace(string(value))
}
