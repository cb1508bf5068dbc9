package tarcopy

import (
	"io"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A file is a bare descriptor, which costs less to make than an *os.File.
type file int

func (f file) Write(p []byte) (written int, err error) {
	for written < len(p) {
		n, err := unix.Write(int(f), p[written:])
		if n == 0 {
			return written, io.ErrShortWrite
		} else if err != nil && err != unix.EINTR {
			return written, err
		}
		written += max(n, 0)
	}
	return written, nil
}

// setTimes is futimens, which package unix lacks. times must have two elements.
func (f file) setTimes(times []unix.Timespec) error {
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(f), 0, uintptr(unsafe.Pointer(&times[0])), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

const fdDir = "/proc/self/fd/"

// fdPath names the very file that a descriptor has, whatever has become of its path.
func fdPath(fd int) string { return fdDir + strconv.Itoa(fd) }

var descriptors = sync.OnceValues(func() (int, error) { return unix.Open(fdDir, unix.O_PATH|unix.O_CLOEXEC, 0) })

// reopen opens fdPath(fd), without the walk to its folder.
func reopen(fd, flags int) (int, error) {
	dir, err := descriptors()
	if err != nil {
		return -1, err
	}
	return unix.Openat(dir, strconv.Itoa(fd), flags|unix.O_CLOEXEC, 0)
}
