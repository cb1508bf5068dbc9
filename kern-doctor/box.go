package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/diagnosis"
	"kern/lib/idmap"
	"kern/lib/procfs"
	"kern/lib/sibling"
	"kern/lib/step"
)

func (w *workplace) tryOverlay() (string, error) {
	const mount, replace = "mount the overlay", "replace a folder in the overlay"
	t := newTrial(diagnosis.Layers, keeperNamespaces)
	err := t.runMapped(idmap.Own().Map(idmap.Owner{}), func() {
		t.ownMounts()
		t.Add("enter the state directory", unix.SYS_CHDIR, w.dir)
		for _, dir := range []string{"lower", "lower/dir", "upper", "work", "root"} {
			t.Add("create the writable layer", unix.SYS_MKDIRAT, unix.AT_FDCWD, dir, 0o700)
		}
		t.Add(mount, unix.SYS_MOUNT, "overlay", "root", "overlay", 0, "userxattr,lowerdir=lower,upperdir=upper,workdir=work,volatile")
		// This takes a whiteout and an extended attribute. An overlay mounts on file systems that have neither.
		t.Add(replace, unix.SYS_UNLINKAT, unix.AT_FDCWD, "root/dir", unix.AT_REMOVEDIR)
		t.Add(replace, unix.SYS_MKDIRAT, unix.AT_FDCWD, "root/dir", 0o700)
	})
	switch failed, isStep := errors.AsType[*step.Step](err); {
	case isStep && failed.What == mount && failed.Errno() == unix.EINVAL:
		return "", errors.New(w.reword(diagnosis.Overlay(err, w.dir, false).Error()))
	case isStep && (failed.What == replace || failed.Errno() == unix.ENOSPC):
		return "", diagnosis.UnfitState(failed, w.stateDir)
	}
	return "mounted one, and replaced a folder in it", err
}

// tryBox runs the real thing, which also takes the steps that have no check of their own.
func (w *workplace) tryBox() (string, error) {
	program, err := sibling.Find("kern-box")
	if err != nil {
		return "", err
	}
	// The box's keeper outlives it, to clear up, and so comes here to be waited for.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return "", os.NewSyscallError("prctl", err)
	}
	var said bytes.Buffer
	box := exec.Command(program, "--image", "host", "--timeout", "30", "--", "true")
	box.Env, box.Stderr = append(os.Environ(), "KERN_STATE_DIR="+w.dir, "KERN_TIMING="), &said
	box.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	inherited := procfs.Host.Descendants(os.Getpid()) // from a shell that became this program
	err = box.Run()
	for _, pid := range procfs.Host.Descendants(os.Getpid()) {
		for !slices.Contains(inherited, pid) {
			if _, err := unix.Wait4(pid, nil, 0, nil); err != unix.EINTR {
				break
			}
		}
	}

	exit, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return "ran 'kern box --image host -- true'", nil
	case !ran:
		return "", fmt.Errorf("%w; install kern-box again", err)
	case exit.ExitCode() == cli.ExitNotFound:
		return "set one up, though the host has no 'true' to run in it", nil
	case !exit.Exited():
		return "", diagnosis.Explain(diagnosis.Other, death(unix.WaitStatus(exit.Sys().(syscall.WaitStatus))))
	case said.Len() == 0:
		return "", fmt.Errorf("kern-box ended with %w; run 'kern box --image host -- true' to see why", err)
	}
	message, hint, _ := strings.Cut(w.reword(said.String()), "\n")
	return "", &cli.Hinted{Err: errors.New(strings.TrimPrefix(message, "kern: ")), Hint: hint}
}
