package relay

import (
	"bytes"
	"os"
	"os/signal"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"kern/lib/sandbox"
)

// windowSize is that of the caller's terminal, on whichever stream has one.
func windowSize(input *os.File) unix.Winsize {
	for _, file := range []*os.File{os.Stdout, input, os.Stderr, os.Stdin} {
		if size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ); err == nil {
			return *size
		}
	}
	return unix.Winsize{Row: 24, Col: 80}
}

// attachTerminal connects the caller to the workload's terminal and returns what undoes that.
func (s *Streams) attachTerminal(process *sandbox.Process) (detach func()) {
	master, _ := process.Terminal()
	// The output closes its descriptor when it fails, so it has one of its own.
	reading, _ := unix.FcntlInt(uintptr(master), unix.F_DUPFD_CLOEXEC, 0)
	s.outputs = []*output{{from: reading, to: os.Stdout}}
	TakeTerminal(s.input, master)
	go s.typeInto(master, process)
	return RestoreTerminal
}

// TakeTerminal keeps a box's terminal the size of the caller's and, if input is
// a terminal, makes that raw until RestoreTerminal.
func TakeTerminal(input *os.File, master int) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	resize := func() {
		size := windowSize(input)
		_ = unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &size) // fails only once the terminal has gone
	}
	resize()
	go func() {
		for range resized {
			resize()
		}
	}()
	if before, err := term.MakeRaw(int(input.Fd())); err == nil {
		undoRawMode.Store(new(func() { _ = term.Restore(int(input.Fd()), before) }))
	}
}

var undoRawMode atomic.Pointer[func()]

// RestoreTerminal undoes TakeTerminal.
func RestoreTerminal() {
	if restore := undoRawMode.Swap(nil); restore != nil {
		(*restore)()
	}
}

// endOfInputInterval spaces the repeats of Ctrl-D. A terminal has no lasting end
// of input, and one that is typed before a shell sets its modes is lost.
const endOfInputInterval = 50 * time.Millisecond

func (s *Streams) typeInto(master int, process *sandbox.Process) {
	own, _ := unix.FcntlInt(uintptr(master), unix.F_DUPFD_CLOEXEC, 0)
	keyboard := os.NewFile(uintptr(own), "terminal")
	for keys := make([]byte, 4096); s.input != nil; {
		n, err := s.input.Read(keys)
		if err != nil {
			break
		}
		interruptInit(master, keys[:n], process)
		if _, err := keyboard.Write(keys[:n]); err != nil {
			return
		}
	}
	for ; ; time.Sleep(endOfInputInterval) {
		modes, err := unix.IoctlGetTermios(master, unix.TCGETS)
		if err != nil {
			return
		}
		if _, err := keyboard.Write([]byte{modes.Cc[unix.VEOF]}); err != nil {
			return
		}
	}
}

// interruptInit makes Ctrl-C and Ctrl-\ end a PID 1 that has no handler for them, as they would any other process.
func interruptInit(master int, keys []byte, process *sandbox.Process) {
	modes, err := unix.IoctlGetTermios(master, unix.TCGETS)
	if err != nil || modes.Lflag&unix.ISIG == 0 {
		return
	}
	for key, signal := range map[int]unix.Signal{unix.VINTR: unix.SIGINT, unix.VQUIT: unix.SIGQUIT} {
		if modes.Cc[key] != 0 && bytes.IndexByte(keys, modes.Cc[key]) >= 0 && process.InForeground() {
			process.EndIfUnhandled(signal)
		}
	}
}
