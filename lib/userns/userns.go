// Package userns runs a tool again inside the caller's mapped user namespace,
// where it can create, read and delete the files of subordinate ids.
package userns

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/diagnosis"
	"kern/lib/idmap"
)

// pipeVariable gives the second run the descriptor from which it reads its briefing.
const pipeVariable = "_KERN_USERNS_FD"

// A Space is the namespace in which a tool finds itself.
type Space struct {
	idmap.Map
	Lack string // as in idmap.Pool
}

type briefing[T any] struct {
	Space    Space
	Prepared T
}

// Run starts this program again, with the same arguments, in a namespace where
// the caller is the owner inside, or root if no other id can be mapped. When
// that run reaches Run, it calls work. It dies if the first run does, and the
// first run returns its exit code as an error for cli.Main.
func Run(inside idmap.Owner, work func(Space) error) error {
	nothing := func() (struct{}, error) { return struct{}{}, nil }
	return RunPrepared(inside, nothing, func(space Space, _ struct{}) error { return work(space) })
}

// RunPrepared is Run for a tool that must first do something under the caller's
// real ids. The result of prepare reaches work through a pipe, so it may be secret.
func RunPrepared[T any](inside idmap.Owner, prepare func() (T, error), work func(Space, T) error) error {
	return RunWith(Options{Inside: inside}, prepare, work)
}

// Options describe the second run.
type Options struct {
	Inside  idmap.Owner
	Mounts  bool        // it has a mount namespace of its own, and may mount there
	Signals []os.Signal // are passed on to it, and no longer end the first run
}

// RunWith is RunPrepared for a tool that needs more.
func RunWith[T any](options Options, prepare func() (T, error), work func(Space, T) error) error {
	var brief briefing[T]
	if fd, err := strconv.Atoi(os.Getenv(pipeVariable)); err == nil {
		os.Unsetenv(pipeVariable)
		pipe := os.NewFile(uintptr(fd), "pipe")
		if err := errors.Join(json.NewDecoder(pipe).Decode(&brief), pipe.Close()); err != nil {
			return fmt.Errorf("entering the user namespace: %w; unset %s", err, pipeVariable)
		}
		return work(brief.Space, brief.Prepared)
	}
	pool, err := idmap.Available()
	if err != nil {
		return err
	}
	brief.Space = Space{pool.Map(options.Inside), pool.Lack}
	if brief.Space.Single() {
		brief.Space.Map = pool.Map(idmap.Owner{})
	}
	if brief.Prepared, err = prepare(); err != nil {
		return err
	}
	return rerun(options, brief.Space.Map, brief)
}

func rerun(options Options, ids idmap.Map, brief any) error {
	receive, send, err := os.Pipe()
	if err != nil {
		return err
	}
	defer send.Close()
	// ExtraFiles would take descriptor 3, which an argument may name as /dev/fd/3.
	if _, err := unix.FcntlInt(receive.Fd(), unix.F_SETFD, 0); err != nil {
		return err
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: os.Args,
		Env:   append(os.Environ(), fmt.Sprint(pipeVariable, "=", receive.Fd())),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER,
			Pdeathsig:  unix.SIGKILL,
			// Only ambient capabilities survive an exec by a user who is not root inside.
			AmbientCaps: []uintptr{
				unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH,
				unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_SETFCAP,
			},
		},
	}
	if options.Mounts {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWNS
		cmd.SysProcAttr.AmbientCaps = append(cmd.SysProcAttr.AmbientCaps, unix.CAP_SYS_ADMIN)
	}
	runtime.LockOSThread() // the parent-death signal follows the thread
	defer runtime.UnlockOSThread()
	err = cmd.Start()
	receive.Close()
	if err != nil {
		return diagnosis.Explain(diagnosis.UserNamespace, fmt.Errorf("cannot work in a user namespace: %w", err))
	}
	if err := ids.Start(cmd.Process.Pid)(); err != nil {
		cmd.Process.Kill()
		cmd.Wait()
		return diagnosis.Explain(diagnosis.IDMaps, err)
	}
	passOn(options.Signals, cmd.Process)
	sendErr := json.NewEncoder(send).Encode(brief)
	err = cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return &cli.Exit{Code: exit.ExitCode()}
	}
	if err = errors.Join(err, sendErr); err != nil {
		return fmt.Errorf("in the user namespace: %w", err)
	}
	return nil
}

func passOn(signals []os.Signal, to *os.Process) {
	for _, kind := range signals {
		if signal.Ignored(kind) { // as under nohup
			continue
		}
		received := make(chan os.Signal, 1)
		signal.Notify(received, kind)
		go func() {
			for range received {
				_ = to.Signal(kind) // it may have ended
			}
		}()
	}
}
