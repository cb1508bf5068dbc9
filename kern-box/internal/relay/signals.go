package relay

import (
	"os"
	"os/signal"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/sandbox"
)

// forwarded are the signals that people send to end or steer a program.
var forwarded = []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM}

// OnSignal calls handle for each signal that is meant for a workload.
func OnSignal(handle func(unix.Signal)) error {
	pipe, err := catch(slices.DeleteFunc(slices.Clone(forwarded), func(s unix.Signal) bool { return signal.Ignored(s) })) // as under nohup
	if err != nil {
		return err
	}
	go func() {
		for file, caught := os.NewFile(uintptr(pipe), "signals"), make([]byte, 1); ; {
			if n, _ := file.Read(caught); n == 1 { // of a pipe that is never closed
				handle(unix.Signal(caught[0]))
			}
		}
	}()
	return nil
}

// ForwardSignals gives the caller's signals to process for as long as that runs.
func (s *Streams) ForwardSignals(process *sandbox.Process) error {
	// A closed stdout must be an error to handle, not the end of this process.
	signal.Ignore(unix.SIGPIPE)
	return OnSignal(func(caught unix.Signal) {
		if s.ended.Load() { // and this process may be stuck writing to a reader that has stalled
			RestoreTerminal()
			os.Exit(cli.ExitSignalBase + int(caught))
		}
		process.Signal(caught)
	})
}
