// Package step runs lists of system calls in new processes that share the
// caller's memory and have no Go runtime. A box is set up this way because
// starting a second Go program would cost as much as the box itself.
package step

import (
	"fmt"
	"reflect"
	"syscall"
	"time"
)

// A Slot holds the result of one step, usually a descriptor, for later steps.
// As an argument, a *Slot stands for the value that it holds when the step runs.
type Slot int32

// A Step is one system call.
type Step struct {
	What string // completes "cannot ..." in an error, and is a line of the plan

	call      uintptr
	args      [6]uintptr
	result    *Slot
	slots     uint8 // bit n is set when args[n] is the address of a Slot
	skip      uint8
	private   bool
	tolerated [3]uint16
	errno     uint16
	micros    uint32
}

// A List is steps that run in order until one fails. It must not change once a process runs it.
type List struct {
	steps  []Step
	failed int // index of the step that failed, plus one
	text   []byte
	kept   []any
	timed  bool
	report *Slot // where a list that shares no memory tells of its errors
}

// NewList returns a list with room for about size steps. A timed list measures each.
func NewList(size int, timed bool) *List {
	return &List{steps: make([]Step, 0, size), timed: timed}
}

// Add appends a system call. Each argument is an integer, a string, a *Slot,
// a pointer or a slice. The returned step is valid until the next Add.
func (l *List) Add(what string, call uintptr, args ...any) *Step {
	step := Step{What: what, call: call}
	for i, arg := range args {
		switch arg := arg.(type) {
		case int:
			step.args[i] = uintptr(arg)
		case uint32:
			step.args[i] = uintptr(arg)
		case uintptr:
			step.args[i] = arg
		case string:
			step.args[i] = l.cString(arg)
		case *Slot:
			step.args[i] = l.address(arg)
			step.slots |= 1 << i
		default:
			step.args[i] = l.address(arg)
		}
	}
	l.steps = append(l.steps, step)
	return &l.steps[len(l.steps)-1]
}

// address keeps what pointer points to on the heap, where it does not move.
func (l *List) address(pointer any) uintptr {
	l.kept = append(l.kept, pointer)
	return reflect.ValueOf(pointer).Pointer()
}

func (l *List) cString(s string) uintptr {
	if len(s) >= cap(l.text)-len(l.text) {
		l.text = make([]byte, 0, max(2048, len(s)+1))
		l.kept = append(l.kept, l.text)
	}
	start := len(l.text)
	l.text = append(append(l.text, s...), 0)
	return reflect.ValueOf(&l.text[start]).Pointer()
}

// Strings returns the argument for a null-terminated array, as execve takes.
func (l *List) Strings(list []string) []uintptr {
	array := make([]uintptr, len(list)+1)
	for i, s := range list {
		array[i] = l.cString(s)
	}
	return array
}

// Into stores the call's result in slot.
func (s *Step) Into(slot *Slot) *Step {
	s.result = slot
	return s
}

// Renumbering is Into for a result that is not among the descriptors shared with the caller.
func (s *Step) Renumbering(slot *Slot) *Step {
	s.private = true
	return s.Into(slot)
}

// Close adds a step that closes a descriptor and empties its slot.
func (l *List) Close(fd *Slot) { l.Add("", syscall.SYS_CLOSE, fd).Into(fd) }

// CloseSlots closes what the list left open in the descriptors that it shared
// with the caller. Every result stored with Into must be such a descriptor.
func (l *List) CloseSlots() {
	for _, s := range l.steps {
		if s.result != nil && *s.result > 0 && !s.private {
			syscall.Close(int(*s.result))
			*s.result = 0
		}
	}
}

// Tolerate lets the list go on after up to three kinds of error.
func (s *Step) Tolerate(errnos ...syscall.Errno) *Step {
	for i, errno := range errnos {
		s.tolerated[i] = uint16(errno)
	}
	return s
}

const anyError = 0xffff

// TolerateAll lets the list go on after any error.
func (s *Step) TolerateAll() *Step { return s.Tolerate(anyError) }

// Skipping leaves out the next n steps after a tolerated error.
func (s *Step) Skipping(n uint8) *Step {
	s.skip = n
	return s
}

// Errno is the error that the step met, tolerated or not.
func (s *Step) Errno() syscall.Errno { return syscall.Errno(s.errno) }

// Call is the number of the step's system call.
func (s *Step) Call() uintptr { return s.call }

// Took is how long the step ran, in a timed list.
func (s *Step) Took() time.Duration { return time.Duration(s.micros) * time.Microsecond }

// Error makes the step that failed an error.
func (s *Step) Error() string { return fmt.Sprintf("cannot %s: %v", s.What, s.Errno()) }

func (s *Step) Unwrap() error { return s.Errno() }

// Steps returns the list's steps.
func (l *List) Steps() []Step { return l.steps }

// Err is the *Step that failed, or nil. Ask only once the process has ended or exec'd.
func (l *List) Err() error {
	if l.failed == 0 {
		return nil
	}
	return &l.steps[l.failed-1]
}
