package idmap

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// moveAside keeps a process off the caller's CPU, if there is another. Left to
// itself, the scheduler often queues both helpers on one while the next is idle.
func moveAside(pid int) {
	var others unix.CPUSet
	var cpu uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0); errno == 0 && unix.SchedGetaffinity(0, &others) == nil {
		others.Clear(int(cpu))
		_ = unix.SchedSetaffinity(pid, &others) // only speed depends on it
	}
}
