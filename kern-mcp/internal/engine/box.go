package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/procfs"
	"kern/lib/sandbox"
	"kern/lib/step"
)

// A box is one run of kern box, with a program in it that waits for a cell.
//
// That program prints a line and waits for one. Meanwhile the engine makes pipes in the box's
// own /cell, and from then on the two talk through those. So no process relays the
// cell's output, and kern's notes and the status record can never be taken for it.
type box struct {
	kind  *kind
	cmd   *exec.Cmd
	stdin *os.File

	booted  chan struct{}
	bootErr error
	memory  int64 // its cap, or 0

	cells       int   // that it has been given
	sources     []int // the sizes of those that are still in /cell
	sourceBytes int

	ended      chan struct{}
	endedEvent step.Event
	status     status // once it has ended
	notes      notes

	mu     sync.Mutex // guards what follows, which signals need
	pidfd  int        // of PID 1, or 0
	proc   procfs.Dir
	reason Fault // why the engine has killed it
	paused []int

	channel
}

// A status is the record of kern box --status-fd.
type status struct {
	ExitCode int    `json:"exit_code"`
	Fault    Fault  `json:"fault"`
	Error    string `json:"error"`
}

// notes are what kern box has said on its stderr.
type notes struct {
	mu   sync.Mutex
	said clip
}

func (n *notes) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.said.limit = 4 << 10
	return n.said.Write(p)
}

// take returns what is new.
func (n *notes) take() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer func() { n.said = clip{} }()
	return n.said.output().String()
}

// startBox returns at once. The caller must call discard.
func (e *Engine) startBox(k *kind) *box {
	b := &box{kind: k, booted: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(b.booted)
		b.bootErr = b.boot(e)
	}()
	return b
}

func (b *box) boot(e *Engine) error {
	name := "mcp-" + boxspec.NewID()[:12]
	greeting, err := b.launch(e, name)
	if err != nil {
		close(b.ended)
		return fmt.Errorf("a box cannot start: %w", err)
	}
	defer greeting.Close()
	if _, err = io.ReadFull(greeting, make([]byte, 1)); err == nil {
		err = b.attach(e, name)
	}
	var early capture
	early.init(4<<10, nil)
	if err == nil && b.kind.awaitsCell {
		if err = b.release(); err == nil && b.pump(&early) != eventReady {
			err = errors.New("its interpreter has ended")
		}
	}
	if err == nil {
		return nil
	}
	b.kill(FaultKilled)
	<-b.ended
	if b.status.ExitCode == cli.ExitNotFound {
		return fmt.Errorf("the image has no %s; choose one that has, with KERN_MCP_IMAGE or the image option", cmp.Or(b.missing(), b.kind.name))
	}
	said := strings.TrimSpace(early.stderr.output().String() + b.notes.take())
	return fmt.Errorf("a box cannot start: %s", cmp.Or(b.status.Error, said, err.Error()))
}

// missing is the box's first program, if kern could not find that.
func (b *box) missing() string {
	if b.status.Error == "" {
		return ""
	}
	return b.kind.command[0]
}

func (b *box) launch(e *Engine, name string) (greeting *os.File, err error) {
	var ours, theirs [3]*os.File
	defer func() {
		for i := range theirs {
			if theirs[i].Close(); err != nil {
				ours[i].Close()
			}
		}
	}()
	for i := range ours {
		if ours[i], theirs[i], err = os.Pipe(); err != nil {
			return nil, err
		}
	}
	ours[0], theirs[0] = theirs[0], ours[0]
	if b.endedEvent, err = step.NewEvent(); err != nil {
		return nil, err
	}
	flags := append([]string{"--name", name, "-i", "--status-fd", "4"}, e.preparation.flags...)
	cmd := e.boxCommand(flags, b.kind.command)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = theirs[0], theirs[1], &b.notes, append(cmd.ExtraFiles, theirs[2])
	cmd.Cancel = func() error {
		b.kill(FaultKilled)
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err = e.start(cmd); err != nil {
		unix.Close(int(b.endedEvent))
		return nil, err
	}
	b.cmd, b.stdin = cmd, ours[0]
	if b.reason != "" {
		cmd.Process.Kill()
	}
	go func() {
		defer e.children.Done()
		if json.NewDecoder(ours[2]).Decode(&b.status) != nil { // kern itself was killed
			b.status = status{ExitCode: exitKilled, Fault: FaultKilled}
		}
		ours[2].Close()
		_ = cmd.Wait()           // the record says more
		_ = b.endedEvent.Raise() // an eventfd that is far from full
		close(b.ended)
	}()
	return ours[1], nil
}

func (b *box) attach(e *Engine, name string) error {
	record, err := e.store.Find(name)
	if err != nil {
		return err
	}
	defer record.Close()
	pidfd, err := record.OpenWorkload()
	if err != nil {
		return err
	}
	proc, err := sandbox.OpenProc(pidfd)
	if err != nil {
		unix.Close(pidfd)
		return err
	}
	b.mu.Lock()
	b.pidfd, b.proc, b.memory = pidfd, proc, record.Spec.Limits.Memory
	b.mu.Unlock()
	return b.channel.open(pidfd, b.kind.files)
}

// release lets the waiting program go on.
func (b *box) release() error {
	_, err := b.stdin.WriteString("\n")
	return err
}

// discard kills the box, waits for it, and frees its descriptors. Nobody may be in pump.
func (b *box) discard() {
	b.kill(FaultKilled)
	<-b.booted
	if b.cmd == nil {
		return
	}
	b.stdin.Close()
	<-b.ended
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pidfd != 0 {
		unix.Close(b.pidfd)
		b.proc.Close()
		b.pidfd = 0
	}
	unix.Close(int(b.endedEvent))
	b.channel.close()
}
