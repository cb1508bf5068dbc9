package sandbox

import (
	"encoding/binary"
	"runtime"

	"golang.org/x/sys/unix"

	"kern/lib/step"
)

// A process that enters a box is a copy of kern until it execs. If the box has
// made the command lead to /proc/self/exe, kern's executable would run among the
// box's processes, which could then open it and later overwrite it on the host.
// So the process first execs a throwaway program of a few instructions.

// trampoline is that program. Go never calls it; its code is copied.
func trampoline()

// trampolineCode returns the address of its first instruction.
func trampolineCode() *[trampolineSize]byte

// trampolineSize is more than the code takes on either architecture. What follows it is never run.
const trampolineSize = 128

func planTrampoline(l *step.List) {
	const what = "prepare the command"
	program := trampolineProgram()
	// Newer kernels may insist on MFD_EXEC, and older ones refuse it. Whichever
	// call works first takes trampolineFD, the lowest descriptor that is free.
	l.Add(what, unix.SYS_MEMFD_CREATE, "kern", unix.MFD_CLOEXEC|unix.MFD_EXEC).Tolerate(unix.EINVAL)
	l.Add(what, unix.SYS_MEMFD_CREATE, "kern", unix.MFD_CLOEXEC)
	l.Add(what, unix.SYS_WRITE, trampolineFD, program, len(program))
}

// trampolineProgram wraps the code in the smallest ELF file that Linux runs.
func trampolineProgram() []byte {
	const headerSize, segmentSize, address = 64, 56, 0x400000
	const size = headerSize + segmentSize + trampolineSize
	machine := map[string]uint64{"amd64": 62, "arm64": 183}[runtime.GOARCH]
	program := []byte("\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00")
	for _, word := range []uint64{
		2 | machine<<16 | 1<<32,            // an executable, for this machine, of version 1
		address + headerSize + segmentSize, // entry point
		headerSize, 0,                      // where the segments are, and the sections
		headerSize<<32 | segmentSize<<48, 1, // no flags; the sizes; one segment
		1 | 5<<32, 0, address, address, size, size, 0x10000, // load the whole file, to be read and executed
	} {
		program = binary.LittleEndian.AppendUint64(program, word)
	}
	return append(program, trampolineCode()[:]...)
}

// Only the assembly names it, and linters do not read that.
var _ = trampoline
