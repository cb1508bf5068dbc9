package sandbox

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/diagnosis"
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
	case failed.Call() == unix.SYS_MEMFD_CREATE && errno == unix.EACCES:
		return fmt.Errorf("%w; entering a box needs the sysctl vm.memfd_noexec below 2", err)
	case failed.Call() == unix.SYS_OPEN_TREE && errno == unix.EINVAL && !hasMountSetattr():
		return fmt.Errorf("%w; before Linux 5.12 a volume must have no mounts below it, so mount only a part", err)
	case failed.What == checkOverlay && errno == unix.EROFS:
		return fmt.Errorf("%w; there is most likely no space left in %s", err, p.state)
	case strings.HasPrefix(failed.What, mountOverlay) && errno == unix.EINVAL:
		return diagnosis.Overlay(err, string(p.state), p.root.Folder != "")
	}
	return diagnose(err)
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

// diagnose names the setting of the host, or of a container around kern, that is behind a refusal.
func diagnose(err error) error {
	if err == nil {
		return nil
	}
	return diagnosis.Explain(stageOf(err), err)
}

func stageOf(err error) diagnosis.Stage {
	failed, isStep := errors.AsType[*step.Step](err)
	_, isNamespace := errors.AsType[*namespaceError](err)
	switch {
	case isNamespace:
		return diagnosis.UserNamespace
	case strings.HasPrefix(err.Error(), "mapping ids"):
		return diagnosis.IDMaps
	case !isStep:
	case failed.What == makePrivate:
		return diagnosis.Mounting
	case failed.What == mountProc, failed.What == mountSys:
		return diagnosis.KernelFiles
	case strings.HasPrefix(failed.What, mountOverlay):
		return diagnosis.Layers
	case failed.Call() == unix.SYS_SECCOMP:
		return diagnosis.Seccomp
	}
	return diagnosis.Other
}
