package main

import (
	"syscall"
	"unsafe"
)

// scripts/build makes the assembly function entry the executable's entry
// point. It calls shortcut before the Go runtime starts, which saves a start-up
// that takes a third as long as a whole box. So the code here must not grow the
// stack, allocate, or use a variable that an init function sets.

const verbPrefix = "kern-"

// entry runs shortcut and then, if that returns, the Go runtime.
func entry()

var (
	selfLink    = [...]byte{'/', 'p', 'r', 'o', 'c', '/', 's', 'e', 'l', 'f', '/', 'e', 'x', 'e', 0}
	siblingPath [1024]byte
)

const maxVerbLength = 64

// startupStack is what the kernel leaves for a new program: the count, then the
// arguments, a zero and the environment.
type startupStack struct {
	count uintptr
	words [1 << 24]*[maxVerbLength]byte
}

// shortcut execs the sibling that the first argument names. On any other
// input, or any failure, it returns, and main takes the ordinary way.
//
//go:nosplit
//go:norace
func shortcut(stack *startupStack) {
	if stack.count < 2 {
		return
	}
	length := 0
	for length < maxVerbLength && stack.words[1][length] != 0 {
		length++
	}
	verb := unsafe.String(&stack.words[1][0], length)
	if !isVerb(verb) {
		return
	}
	const room = uintptr(len(siblingPath) - len(verbPrefix) - maxVerbLength)
	path := uintptr(unsafe.Pointer(&siblingPath))
	end, _, errno := syscall.RawSyscall6(syscall.SYS_READLINKAT, 0, uintptr(unsafe.Pointer(&selfLink)), path, room, 0, 0)
	if errno != 0 || end == room {
		return
	}
	for end > 0 && siblingPath[end-1] != '/' {
		end--
	}
	siblingPath[put(put(end, verbPrefix), verb)] = 0

	// The verb's word becomes the new program's own name.
	args := (*uintptr)(unsafe.Pointer(&stack.words[1]))
	original := *args
	*args = path
	syscall.RawSyscall6(syscall.SYS_EXECVE, path, uintptr(unsafe.Pointer(args)), uintptr(unsafe.Pointer(&stack.words[stack.count+1])), 0, 0, 0)
	*args = original
}

// put is a loop since copy may need to know the processor, which the runtime has yet to ask.
//
//go:nosplit
//go:norace
func put(at uintptr, text string) (end uintptr) {
	for i := range len(text) {
		siblingPath[at+uintptr(i)] = text[i]
	}
	return at + uintptr(len(text))
}

// isVerb keeps a verb from being a flag or a path.
//
//go:nosplit
//go:norace
func isVerb(word string) bool {
	for i := range len(word) {
		c := word[i]
		if !('a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || i > 0 && (c == '-' || c == '_')) {
			return false
		}
	}
	return word != "" && len(word) < maxVerbLength
}

// Only the linker and the assembly use these, and linters read neither.
var _, _ = entry, shortcut
