package step

import (
	"cmp"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Steps that the runner carries out itself. No system call has these numbers.
const (
	callClone uintptr = 1<<20 + iota
	callContinue
	callExpect
	callPoll
)

// A stack is all that a process needs, since the linker holds its nosplit code to under 1 kB.
type stack [2048]byte

// top leaves room for the one argument that the assembly passes.
func (s *stack) top() uintptr { return (reflect.ValueOf(s).Pointer() + uintptr(len(s)) - 32) &^ 15 }

// Start runs the list in a new child process, with every signal blocked and at
// its default action. The child exits with 0 at the end of the list and with 1
// at a step that fails. flags are those of clone(2), to which CLONE_VM is added.
func (l *List) Start(flags uintptr) (pid, pidfd int, err error) {
	restoreFileLimit()
	memory, fd := new(stack), new(Slot)
	l.kept = append(l.kept, memory, fd)
	result := cloneWithSignalsBlocked(flags|unix.CLONE_VM|cloneFlags, memory.top(), fd, l)
	if result < 0 {
		return 0, 0, syscall.Errno(-result)
	}
	unreaped.Store(result, l)
	return result, int(*fd), nil
}

// unreaped keeps each list, and all that it points to, from the garbage collector until Reap.
var unreaped sync.Map

const cloneFlags = unix.CLONE_PIDFD | uintptr(unix.SIGCHLD)

// Spawn adds a step that starts a child, which shares memory only if flags say
// so, and stores its pidfd. It is born in the cgroup that is open as cgroupFD, unless that is 0.
func (l *List) Spawn(what string, flags uintptr, cgroupFD int, child *List, pidfd *Slot) {
	memory := new(stack)
	base := l.address(memory)
	if cgroupFD == 0 { // containers forbid clone3
		l.Add(what, callClone, unix.SYS_CLONE, flags|cloneFlags, memory.top(), l.address(pidfd), child)
		return
	}
	args := &cloneArgs{
		flags: flags | unix.CLONE_PIDFD | unix.CLONE_INTO_CGROUP, pidfd: l.address(pidfd), exitSignal: uintptr(unix.SIGCHLD),
		stack: base, stackSize: memory.top() - base, cgroup: uintptr(cgroupFD),
	}
	l.Add(what, callClone, unix.SYS_CLONE3, args, reflect.TypeFor[cloneArgs]().Size(), 0, child)
}

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct{ flags, pidfd, _, _, exitSignal, stack, stackSize, _, _, _, cgroup uintptr }

// SkipIfZero adds a step that leaves out the next n unless *flag is set by then.
func (l *List) SkipIfZero(flag *int16, n uint8) {
	l.Add("", callExpect, flag).Tolerate(unix.EAGAIN).Skipping(n)
}

// ReportTo makes the list write each error to a pipe, for Replay.
func (l *List) ReportTo(pipe *Slot) { l.report = pipe }

// A Report is one error as it travels through the pipe.
type Report struct{ Index, Errno uint16 }

// Replay records an error that a copy of the list has reported.
func (l *List) Replay(report Report) {
	if int(report.Index) >= len(l.steps) || report.Errno == 0 {
		return
	}
	s := &l.steps[report.Index]
	if s.errno = report.Errno; !s.tolerates(s.errno) {
		l.failed = int(report.Index) + 1
	}
}

// A Sequel is a list that is handed to a process after it has started.
type Sequel struct{ atomic.Pointer[List] }

// SequelOf is the sequel that is known from the start.
func SequelOf(l *List) *Sequel {
	sequel := new(Sequel)
	sequel.Store(l)
	return sequel
}

// Continue adds a last step, which goes on with whatever list sequel holds by then.
func (l *List) Continue(sequel *Sequel) { l.Add("", callContinue, sequel) }

// An Event is a count that one process raises and another waits for, through a
// descriptor that they share.
type Event int

// NewEvent returns an event that has not happened.
func NewEvent() (Event, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	return Event(fd), err
}

// eventIncrement is nonzero, and far from overflow, in either byte order.
var eventIncrement = []byte{0, 0, 0, 1, 0, 0, 0, 0}

// Raise makes the event happen.
func (e Event) Raise() error {
	_, err := unix.Write(int(e), eventIncrement)
	return err
}

// Raise adds a step that makes event happen.
func (l *List) Raise(what string, event Event) {
	l.Add(what, unix.SYS_WRITE, int(event), eventIncrement, len(eventIncrement))
}

// AwaitFor adds a step that waits until one of the descriptors can be read, or limit has passed.
func (l *List) AwaitFor(limit time.Duration, awaited []unix.PollFd) {
	for i := range awaited {
		awaited[i].Events = unix.POLLIN
	}
	// Unlike ppoll, this leaves its time as it was, for a list that is run again.
	l.Add("", callPoll, awaited, len(awaited), int(limit/time.Second), int(limit%time.Second))
}

// Await adds a step that waits for event.
func (l *List) Await(what string, event Event) {
	l.Add(what, unix.SYS_READ, int(event), new(uint64), 8)
}

// Run runs the list to its end in a child that shares the caller's descriptors.
func (l *List) Run() error { return l.RunIn(0) }

// RunIn is Run in new namespaces, of the kinds in flags.
func (l *List) RunIn(flags uintptr) error { return l.Begin(flags)() }

// Begin is RunIn for a caller that has other work to do before it calls wait.
func (l *List) Begin(flags uintptr) (wait func() error) {
	pid, pidfd, err := l.Start(flags | unix.CLONE_FILES)
	return func() error {
		if err != nil {
			return err
		}
		status, err := Reap(pid, pidfd)
		if err == nil && status.Signaled() {
			err = errors.New("a helper process was killed")
		}
		return cmp.Or(l.Err(), err)
	}
}

// BeginAfter is Start for a child that inherits what the steps of first have done, such as
// joining namespaces, and for a caller that may do other work before it calls wait. what is for the error.
func (l *List) BeginAfter(first *List, what string, flags uintptr) (wait func() (pid, pidfd int, err error)) {
	spawned := l.spawnFrom(first, what, flags|unix.CLONE_VM|unix.CLONE_PARENT)
	return func() (pid, pidfd int, err error) {
		if pid, pidfd, err = spawned(); err == nil {
			unreaped.Store(pid, first)
		}
		return pid, pidfd, err
	}
}

// Orphan runs the list on a copy of the caller's memory and descriptors, in a
// process that is not the caller's child, and in new namespaces of the kinds in flags.
func (l *List) Orphan(what string, flags uintptr) (pid, pidfd int, err error) {
	return l.spawnFrom(NewList(1, false), what, flags)()
}

func (l *List) spawnFrom(first *List, what string, flags uintptr) (wait func() (pid, pidfd int, err error)) {
	number, fd := new(Slot), new(Slot)
	first.Spawn(what, flags, 0, l, fd)
	first.steps[len(first.steps)-1].Into(number)
	ended := first.Begin(0)
	return func() (int, int, error) {
		err := ended()
		return int(*number), int(*fd), err
	}
}

// Detach runs the list in a process that is not the caller's child. what is for the error.
func (l *List) Detach(what string) error {
	parent := NewList(1, false)
	unreaped.Store(parent, nil) // for good, with the stack
	_, pidfd, err := l.spawnFrom(parent, what, unix.CLONE_VM)()
	if err != nil {
		return err
	}
	return unix.Close(pidfd)
}
