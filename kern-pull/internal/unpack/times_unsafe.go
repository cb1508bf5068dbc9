package unpack

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// futimens sets the times of an open file, which x/sys can do only through a
// path. The kernel reads times during the call and keeps no pointer to it.
func futimens(fd int, times *[2]unix.Timespec) error {
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(times)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
