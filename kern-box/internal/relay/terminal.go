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
func (s *Streams) windowSize() unix.Winsize {
	for _, file := range []*os.File{os.Stdout, s.input, os.Stderr, os.Stdin} {
		if size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ); err == nil {
			return *size
		}
	}
	return unix.Winsize{Row: 24, Col: 80}
}

// attachTerminal connects the caller to the workload's terminal and returns what undoes that.
func (s *Streams) attachTerminal(box *sandbox.Box) (detach func()) {
	master, slave := box.Terminal()
	// The output closes its descriptor when it fails, so it has one of its own.
	reading, _ := unix.FcntlInt(uintptr(master), unix.F_DUPFD_CLOEXEC, 0)
	s.outputs = []*output{{ours: reading, theirs: slave, to: os.Stdout}}

	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	go func() {
		for ; ; <-resized {
			size := s.windowSize()
			_ = unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &size)
		}
	}()

	if fd := int(s.input.Fd()); term.IsTerminal(fd) {
		if before, err := term.MakeRaw(fd); err == nil {
			restore := func() { _ = term.Restore(fd, before) }
			undoRawMode.Store(&restore)
		}
	}
	go s.typeInto(master, box)
	return restoreTerminal
}

var undoRawMode atomic.Pointer[func()]

func restoreTerminal() {
	if restore := undoRawMode.Swap(nil); restore != nil {
		(*restore)()
	}
}

// endOfInputInterval spaces the repeats of Ctrl-D. A terminal has no lasting end
// of input, and one that is typed before a shell sets its modes is lost.
const endOfInputInterval = 50 * time.Millisecond

func (s *Streams) typeInto(master int, box *sandbox.Box) {
	keyboard := os.NewFile(uintptr(master), "terminal")
	for keys := make([]byte, 4096); s.input != nil; {
		n, err := s.input.Read(keys)
		if err != nil {
			break
		}
		interruptInit(master, keys[:n], box)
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
func interruptInit(master int, keys []byte, box *sandbox.Box) {
	modes, err := unix.IoctlGetTermios(master, unix.TCGETS)
	if err != nil || modes.Lflag&unix.ISIG == 0 {
		return
	}
	for key, signal := range map[int]unix.Signal{unix.VINTR: unix.SIGINT, unix.VQUIT: unix.SIGQUIT} {
		if modes.Cc[key] != 0 && bytes.IndexByte(keys, modes.Cc[key]) >= 0 && box.InForeground() {
			box.EndIfUnhandled(signal)
		}
	}
}
