package relay

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// signal.Notify starts two threads, and switches to one and back for each signal
// that it is given, which costs each launcher memory and CPU time. The handler here needs no
// runtime: it writes the signal's number to a pipe.

var caughtFD int32

func handlerAddress() uintptr

// sigaction is the kernel's, on both architectures.
type sigaction struct{ handler, flags, restorer, mask uintptr }

// catch returns a pipe that gets a byte for each of the signals. A process may call it once.
func catch(signals []unix.Signal) (pipe int, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return -1, os.NewSyscallError("opening a pipe", err)
	}
	caughtFD = int32(ends[1])
	// amd64 insists on a restorer, though the handler returns by itself.
	const withInfo, withRestorer, onSignalStack, restart = 0x4, 0x4000000, 0x8000000, 0x10000000
	action := sigaction{handlerAddress(), withInfo | withRestorer | onSignalStack | restart, handlerAddress(), ^uintptr(0)}
	var caught unix.Sigset_t
	for _, signal := range signals {
		caught.Val[0] |= 1 << (signal - 1)
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&action)), 0, unsafe.Sizeof(action.mask), 0, 0); errno != 0 {
			return -1, os.NewSyscallError("catching signals", errno)
		}
	}
	// The caller may have had them blocked, and one thread that does not is enough.
	return ends[0], os.NewSyscallError("catching signals", unix.PthreadSigmask(unix.SIG_UNBLOCK, &caught, nil))
}

// Only the assembly reads it, and linters do not see that.
var _ = caughtFD
