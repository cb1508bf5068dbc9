// Package sandbox starts a box and sees it to its end.
//
// Three processes take part. The launcher is the Go program that calls this
// package. Its child, the keeper, owns the user namespace and is init of an
// outer PID namespace, so that nothing in the box can outlive it. The keeper's
// child sets the box up and becomes the workload, PID 1 of an inner namespace.
// Both children are lists of steps. They share the launcher's memory and, until
// the workload is about to start, its descriptors.
package sandbox

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxroot"
	"kern/lib/boxspec"
	"kern/lib/idmap"
	"kern/lib/state"
	"kern/lib/step"
)

// A Box is one run of a box. It must stay reachable until the launcher exits.
type Box struct {
	hostNet bool
	timed   bool

	keeperPID, keeperFD int
	watched             [3]unix.PollFd // by the keeper: the launcher, the workload and aborted

	planned, mapped, networked, aborted, ended step.Event

	keeper, prelude *step.List
	setup, epilogue step.Sequel

	// Filled in by steps.
	netNamespace, mountNamespace, procDir step.Slot
	terminal                              terminalSlots
	settingUp                             uint32 // the kernel clears it at the workload's exec or exit
	status                                unix.WaitStatus
	usage                                 unix.Rusage

	config    Config
	waitForID func() error
	startedAt time.Time
	killed    atomic.Pointer[killing]
}

// Config is what a box's steps are made from.
type Config struct {
	Spec  *boxspec.Spec
	Root  *boxroot.Root
	IDs   idmap.Map
	State state.Dir
	Stdio Stdio
}

// Stdio is where a process's streams go.
type Stdio struct {
	In, Out, Err int          // descriptors, or Null; not used with a terminal
	Size         unix.Winsize // of the terminal
}

// Null in place of a descriptor is the box's /dev/null.
const Null = -1

// New returns a box that has not started.
func New(hostNet bool) (*Box, error) {
	b := &Box{hostNet: hostNet, timed: os.Getenv("KERN_TIMING") == "1", settingUp: 1}
	launcher, err := unix.PidfdOpen(os.Getpid(), 0)
	for _, event := range []*step.Event{&b.planned, &b.mapped, &b.networked, &b.aborted, &b.ended} {
		if err == nil {
			*event, err = step.NewEvent()
		}
	}
	if err != nil {
		return nil, diagnose(os.NewSyscallError("preparing the box", err))
	}
	for i, fd := range []int{launcher, -1, int(b.aborted)} {
		b.watched[i] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	}
	b.planPrelude()
	b.planKeeper()
	return b, nil
}

// Begin makes the namespaces. They take longest and depend on nothing, so call
// it early and work out the rest meanwhile.
func (b *Box) Begin() (err error) {
	b.keeperPID, b.keeperFD, err = b.keeper.Start(unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_FILES)
	if err != nil {
		return diagnose(&namespaceError{err})
	}
	return nil
}

// MapIDs starts to give the box its ids.
func (b *Box) MapIDs(ids idmap.Map) { b.waitForID = ids.Start(b.keeperPID) }

// Run lets the box set itself up and start its workload. It does not wait for either.
func (b *Box) Run(config Config) error {
	if err := b.plan(config); err != nil {
		return err
	}
	if err := b.planned.Raise(); err != nil {
		return err
	}
	if err := b.waitForID(); err != nil {
		// A keeper that has failed cannot be given ids, and its own error says more.
		b.Kill(FaultKilled, unix.SIGKILL)
		if outcome := b.Wait(); outcome.Err != nil {
			return outcome.Err
		}
		return diagnose(err)
	}
	b.startedAt = time.Now()
	return b.mapped.Raise()
}

// Describe returns the steps that Begin and Run would carry out, in words.
func (b *Box) Describe(config Config) ([]string, error) {
	if err := b.plan(config); err != nil {
		return nil, err
	}
	lines := []string{createKeeper, "map ids: " + config.IDs.String()}
	for _, list := range b.lists() {
		for _, s := range list.Steps() {
			if s.What != "" && s.What != lines[len(lines)-1] {
				lines = append(lines, s.What)
			}
		}
	}
	return lines, nil
}

func (b *Box) lists() []*step.List {
	lists := []*step.List{b.keeper, b.prelude}
	if setup := b.setup.Load(); setup != nil {
		lists = append(lists, setup)
	}
	return append(lists, b.epilogue.Load())
}

// AwaitStart waits until the workload has been executed or the box has ended,
// and reports whether no step has failed.
func (b *Box) AwaitStart() bool {
	awaitZero(&b.settingUp)
	return errors.Join(b.keeper.Err(), b.prelude.Err(), b.setup.Load().Err()) == nil
}

// Terminal returns both ends of the workload's terminal, after AwaitStart.
func (b *Box) Terminal() (master, slave int) { return int(b.terminal.master), int(b.terminal.slave) }
