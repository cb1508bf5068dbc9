package relay

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/sandbox"
)

// forwarded are the signals that people send to end or steer a program.
var forwarded = []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM}

// OnSignal calls handle for each signal that is meant for a workload.
func OnSignal(handle func(unix.Signal)) {
	caught := make(chan os.Signal, 16)
	for _, s := range forwarded {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(caught, s)
		}
	}
	go func() {
		for s := range caught {
			handle(s.(unix.Signal))
		}
	}()
}

// ForwardSignals gives the caller's signals to process for as long as that runs.
func (s *Streams) ForwardSignals(process *sandbox.Process) {
	// A closed stdout must be an error to handle, not the end of this process.
	signal.Ignore(unix.SIGPIPE)
	OnSignal(func(caught unix.Signal) {
		if s.ended.Load() { // and this process may be stuck writing to a reader that has stalled
			RestoreTerminal()
			os.Exit(cli.ExitSignalBase + int(caught))
		}
		process.Signal(caught)
	})
}
