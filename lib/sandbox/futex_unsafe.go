package sandbox

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	futexWait      = 0
	futexWakeOp    = 5
	futexSetToZero = 0 // the operation for futexWakeOp
)

// awaitZero waits for the kernel to clear a word that was given to
// set_tid_address. The kernel wakes one waiter, so there must be only one.
func awaitZero(word *uint32) {
	for value := atomic.LoadUint32(word); value != 0; value = atomic.LoadUint32(word) {
		unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value), 0, 0, 0)
	}
}

// sizeOf is the size of a structure that a system call takes with its length.
func sizeOf[T any](value *T) uintptr { return unsafe.Sizeof(*value) }
