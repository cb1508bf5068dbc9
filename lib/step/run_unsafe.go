package step

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The functions here run on a bare stack beside a Go runtime that does not know
// of them. They must not grow the stack, allocate, store a pointer, panic or
// take a signal. Every address in a step is of heap memory that its list keeps.

// clone calls clone or clone3, which must name a new stack, and has the child
// call run(list). It returns the pid, or an errno negated.
func clone(call, a1, a2, a3, list uintptr) int

const (
	signalCount   = 64
	signalSetSize = signalCount / 8
)

// With no stack check and no signal, the goroutine stays on the thread whose mask it changed.
//
//go:nosplit
//go:norace
func cloneWithSignalsBlocked(flags, stack uintptr, pidfd *Slot, list *List) int {
	all, before := ^uint64(0), uint64(0)
	syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&before)), signalSetSize, 0, 0)
	result := clone(unix.SYS_CLONE, flags, stack, uintptr(unsafe.Pointer(pidfd)), uintptr(unsafe.Pointer(list)))
	syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&before)), 0, signalSetSize, 0, 0)
	return result
}

//go:nosplit
//go:norace
func run(list *List) {
	// A handler of Go's would corrupt the parent once a step unblocks its signal.
	var defaultAction [4]uint64
	for signal := uintptr(1); signal <= signalCount; signal++ {
		syscall.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&defaultAction)), 0, signalSetSize, 0, 0)
	}
	for i := 0; list != nil && i < len(list.steps); i++ {
		step := &list.steps[i]
		if step.call == callContinue {
			list, i = **(***List)(unsafe.Pointer(&step.args[0])), -1
			continue
		}
		var started uint32
		if list.timed {
			started = microseconds()
		}
		step.errno = uint16(step.run())
		if list.timed {
			step.micros = microseconds() - started
		}
		if step.errno != 0 && list.report != nil {
			report := Report{uint16(i), step.errno}
			syscall.RawSyscall6(unix.SYS_WRITE, uintptr(*list.report), uintptr(unsafe.Pointer(&report)), unsafe.Sizeof(report), 0, 0, 0)
		}
		switch {
		case step.errno == 0:
		case step.tolerates(step.errno):
			i += int(step.skip)
		default:
			list.failed = i + 1
			syscall.RawSyscall6(unix.SYS_EXIT, 1, 0, 0, 0, 0, 0)
		}
	}
	syscall.RawSyscall6(unix.SYS_EXIT, 0, 0, 0, 0, 0, 0)
}

//go:nosplit
//go:norace
func (s *Step) run() syscall.Errno {
	args := s.args
	for n := range args {
		if s.slots&(1<<n) != 0 {
			args[n] = uintptr(**(**Slot)(unsafe.Pointer(&s.args[n])))
		}
	}
	switch s.call {
	case callClone:
		pid := clone(args[0], args[1], args[2], args[3], args[4])
		if pid > 0 && s.result != nil {
			*s.result = Slot(pid)
		}
		return syscall.Errno(max(0, -pid))
	case callPoll:
		left := unix.Timespec{Sec: int64(args[2]), Nsec: int64(args[3])}
		_, _, errno := syscall.RawSyscall6(unix.SYS_PPOLL, args[0], args[1], uintptr(unsafe.Pointer(&left)), 0, 0, 0)
		return errno
	case callExpect:
		if **(**int16)(unsafe.Pointer(&s.args[0])) == 0 {
			return unix.EAGAIN
		}
		return 0
	}
	for {
		result, _, errno := syscall.RawSyscall6(s.call, args[0], args[1], args[2], args[3], args[4], args[5])
		if errno == 0 && s.result != nil {
			*s.result = Slot(result)
		}
		if errno != unix.EINTR {
			return errno
		}
	}
}

//go:nosplit
//go:norace
func (s *Step) tolerates(errno uint16) bool {
	return s.tolerated[0] == anyError || s.tolerated[0] == errno || s.tolerated[1] == errno || s.tolerated[2] == errno
}

//go:nosplit
//go:norace
func microseconds() uint32 {
	var now unix.Timespec
	syscall.RawSyscall6(unix.SYS_CLOCK_GETTIME, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&now)), 0, 0, 0, 0)
	return uint32(now.Sec*1e6 + now.Nsec/1e3)
}

// The assembly is run's only caller, and linters do not read it.
var _ = run
