package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxevent"
	"kern/lib/boxstore"
	"kern/lib/cgroup"
	"kern/lib/procfs"
	"kern/lib/sandbox"
)

// stopPatience is how long processes get to act on SIGSTOP.
const stopPatience = 5 * time.Second

// OpenProc returns the /proc of a running box.
func OpenProc(box *boxstore.Box) (procfs.Dir, error) {
	pidfd, err := box.OpenWorkload()
	if err != nil {
		return 0, err
	}
	defer unix.Close(pidfd)
	proc, err := sandbox.OpenProc(pidfd)
	if err != nil && box.HasJustEnded() {
		err = box.NotRunning()
	}
	return proc, err
}

// Pause stops every process of a box. Pausing a paused box finishes the job, if that was cut short.
func Pause(box *boxstore.Box) error {
	proc, err := OpenProc(box)
	if err != nil {
		return err
	}
	defer proc.Close()
	// The file comes first, so that whatever happens next, kern unpause can undo it.
	if box.Status.State != boxstore.Paused {
		stoppedBefore := []int{}
		for _, process := range proc.Processes() {
			if process.State == 'T' {
				stoppedBefore = append(stoppedBefore, process.PID)
			}
		}
		content, _ := json.Marshal(stoppedBefore) // of numbers
		if err := os.WriteFile(box.Path(boxstore.PausedFile), content, 0o600); err != nil {
			os.Remove(box.Path(boxstore.PausedFile))
			return err
		}
		box.Event(boxevent.Event{Action: "pause"})
	}
	if group := cgroup.Group(box.Status.Enforcement.Cgroup); group != "" {
		if err := group.Freeze(true, stopPatience); err != nil {
			return errors.Join(fmt.Errorf("cannot pause box %s: %w", box.Name, err), resume(box, proc))
		}
		return nil
	}
	// Parents go first, so that no shell sees its job stop. A process that is told to stop can no longer fork.
	for deadline := time.Now().Add(stopPatience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		settled := true
		for _, process := range proc.Processes() {
			if process.State == 'T' {
				continue
			}
			// One in the kernel stops when it comes out, and a zombie may have threads that live.
			settled = settled && (process.State == 'D' || process.State == 'Z')
			if err := proc.Signal(process.PID, unix.SIGSTOP); err != nil {
				return fmt.Errorf("pausing box %s: %w", box.Name, err)
			}
		}
		if settled {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("the processes of box %s keep waking each other, so it cannot be paused", box.Name), resume(box, proc))
}

// Unpause lets the processes that Pause stopped go on.
func Unpause(box *boxstore.Box) error {
	if box.Status.State != boxstore.Paused {
		return fmt.Errorf("box %s is not paused", box.Name)
	}
	proc, err := OpenProc(box)
	if err != nil {
		return err
	}
	defer proc.Close()
	return resume(box, proc)
}

func resume(box *boxstore.Box, proc procfs.Dir) (err error) {
	if group := cgroup.Group(box.Status.Enforcement.Cgroup); group != "" {
		err = group.Freeze(false, stopPatience)
	} else {
		err = signalOnward(box, proc)
	}
	if err != nil {
		return fmt.Errorf("unpausing box %s: %w", box.Name, err)
	}
	box.Event(boxevent.Event{Action: "unpause"})
	return os.RemoveAll(box.Path(boxstore.PausedFile))
}

func signalOnward(box *boxstore.Box, proc procfs.Dir) error {
	var stoppedBefore []int
	if content, err := os.ReadFile(box.Path(boxstore.PausedFile)); err == nil {
		_ = json.Unmarshal(content, &stoppedBefore) // if it is torn, all go on
	}
	for _, process := range slices.Backward(proc.Processes()) {
		if !slices.Contains(stoppedBefore, process.PID) {
			if err := proc.Signal(process.PID, unix.SIGCONT); err != nil {
				return err
			}
		}
	}
	return nil
}
