package step

import (
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// While a goroutine is in an ordinary system call, the runtime's monitor thread
// wakes every 20 µs to see whether it is stuck. Over the few milliseconds in which
// the launcher waits, those timer interrupts slow the box's set-up by a tenth.
// Telling the runtime that the call will block lets the monitor sleep.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// block makes a system call that is expected to wait. Pointers must be converted in the argument list.
//
//go:nosplit
//go:uintptrescapes
func block(call, a1, a2, a3, a4 uintptr) (result uintptr, errno syscall.Errno) {
	for errno = unix.EINTR; errno == unix.EINTR; {
		entersyscallblock()
		result, _, errno = syscall.RawSyscall6(call, a1, a2, a3, a4, 0, 0)
		exitsyscall()
	}
	return result, errno
}

// Poll waits until one of the descriptors is ready.
func Poll(fds []unix.PollFd) {
	block(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), 0, 0)
}

// PollFor is Poll with a time limit.
func PollFor(fds []unix.PollFd, limit time.Duration) {
	left := unix.NsecToTimespec(limit.Nanoseconds()) // the kernel counts it down
	block(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(&left)), 0)
}

// Reap waits for a child that Start returned, and closes its pidfd.
func Reap(pid, pidfd int) (status unix.WaitStatus, err error) {
	defer unix.Close(pidfd)
	list, _ := unreaped.Load(pid)
	defer unreaped.CompareAndDelete(pid, list) // the pid may be another's by then
	if _, errno := block(unix.SYS_WAIT4, uintptr(pid), uintptr(unsafe.Pointer(&status)), 0, 0); errno != 0 {
		return 0, errno
	}
	return status, nil
}

const futexWait = 0

// AwaitZero waits for a word to be cleared, as the kernel does to one that was
// given to set_tid_address. The kernel wakes one waiter, so there must be only one.
func AwaitZero(word *uint32) {
	for value := atomic.LoadUint32(word); value != 0; value = atomic.LoadUint32(word) {
		block(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value), 0)
	}
}

// Clear adds a step that clears a word for AwaitZero.
func (l *List) Clear(word *uint32) {
	const wakeOp, setToZero = 5, 0
	l.Add("", unix.SYS_FUTEX, word, wakeOp, 1, 0, word, setToZero)
}
