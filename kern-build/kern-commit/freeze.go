package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"kern/lib/boxstore"
	"kern/lib/sibling"
	"kern/lib/state"
)

// wardenVariable tells a run of this program which part it has in starting a warden.
const wardenVariable = "_KERN_COMMIT_WARDEN"

// freeze pauses a box that is running. A warden thaws it if this process is killed before it calls thaw.
func freeze(boxes boxstore.Store, box *boxstore.Box) (thaw func() error, err error) {
	nothing := func() error { return nil }
	// Commits of one box take turns, or the first to end would thaw it under the others.
	fd, err := state.OpenLocked(box.Path(boxstore.UpperDir), unix.LOCK_EX)
	if err == unix.ENOENT { // it has nothing to copy
		return nothing, nil
	} else if err != nil {
		return nothing, fmt.Errorf("locking box %s: %w", box.Name, err)
	}
	turn := os.NewFile(uintptr(fd), "turn")
	defer turn.Close()
	id := box.Spec.ID
	if now, err := boxes.Find(id); err != nil || now.Status.State != boxstore.Running {
		return nothing, err
	}
	watched, lifeline, err := os.Pipe()
	if err != nil {
		return nothing, err
	}
	defer watched.Close()
	if err := warden("parent", id, watched, turn).Run(); err != nil {
		return nothing, fmt.Errorf("pausing box %s: %w", box.Name, err)
	}
	// Children inherit it, so that the warden cannot act while a kern-pause is still at work.
	if _, err = unix.FcntlInt(lifeline.Fd(), unix.F_SETFD, 0); err == nil {
		err = sibling.Try("kern-pause", id)
	}
	if err != nil {
		lifeline.Close() // the warden has the turn until then
		return nothing, err
	}
	return func() error {
		err := sibling.Try("kern-unpause", id)
		_, _ = lifeline.WriteString("thawed") // if the warden is gone, so much the less to do
		return cmp.Or(err, lifeline.Close())
	}, nil
}

func warden(part, id string, watched, turn *os.File) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"kern-commit", id}, Env: append(os.Environ(), wardenVariable+"="+part),
		Stdin: watched, ExtraFiles: []*os.File{turn}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

// actAsWarden returns if this run is an ordinary one. The warden is an orphan in a
// session of its own, so that whoever kills the commit's group or tree misses it.
func actAsWarden() {
	var err error
	switch os.Getenv(wardenVariable) {
	case "":
		return
	case "parent":
		err = warden("warden", os.Args[1], os.Stdin, os.NewFile(3, "turn")).Start()
	default:
		if n, _ := os.Stdin.Read(make([]byte, 1)); n == 0 {
			_, err = sibling.Run("kern-unpause", os.Args[1])
		}
	}
	if err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}
