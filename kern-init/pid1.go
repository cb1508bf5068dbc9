package main

import (
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/sandbox"
)

// runAsPID1 runs the command, passes signals on to it and reaps orphans. It returns the command's exit code.
func runAsPID1(path string, args []string) int {
	signals := make(chan os.Signal, 128)
	signal.Notify(signals)

	var env []string
	for _, variable := range syscall.Environ() {
		if own, marked := strings.CutPrefix(variable, sandbox.InitEnvPrefix); marked {
			env = append(env, own)
		}
	}
	// In the foreground of its terminal, the command alone gets the signals of the keys.
	_, notTerminal := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	sandbox.HideReports()
	child, err := syscall.ForkExec(path, args, &syscall.ProcAttr{
		Env: env, Files: []uintptr{0, 1, 2},
		Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: notTerminal == nil},
	})
	errno, _ := errors.AsType[unix.Errno](err)
	if sandbox.ReportExec(errno); err != nil {
		return cli.ExitCannotExecute
	}

	// A signal can be dropped from a full channel, so reaping waits for none.
	go func() {
		for caught := range signals {
			switch caught := caught.(unix.Signal); caught {
			case unix.SIGCHLD, unix.SIGURG, unix.SIGPIPE: // about this process; the runtime uses SIGURG
			case unix.SIGINT, unix.SIGQUIT:
				_ = unix.Kill(-child, caught)
			default:
				_ = unix.Kill(child, caught)
			}
		}
	}()
	for {
		var status unix.WaitStatus
		if pid, _ := unix.Wait4(-1, &status, 0, nil); pid == child && status.Signaled() {
			sandbox.ReportDeath(status.Signal())
			return cli.ExitSignalBase + int(status.Signal())
		} else if pid == child {
			return status.ExitStatus()
		}
	}
}
