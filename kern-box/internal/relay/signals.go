package relay

import (
	"os"
	"os/signal"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/sandbox"
)

// forwarded are the signals that people send to end or steer a program.
var forwarded = []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM}

type forwarder struct{ stopped atomic.Bool }

func forwardSignals(box *sandbox.Box) *forwarder {
	f := new(forwarder)
	caught := make(chan os.Signal, 16)
	// A closed stdout must be an error to handle, not the end of this process.
	signal.Ignore(unix.SIGPIPE)
	for _, s := range forwarded {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(caught, s)
		}
	}
	go func() {
		for s := range caught {
			if f.stopped.Load() {
				restoreTerminal()
				os.Exit(cli.ExitSignalBase + int(s.(unix.Signal)))
			}
			box.Signal(s.(unix.Signal))
		}
	}()
	return f
}

// stopForwarding lets a signal end this process, which may be stuck writing to a reader that has stalled.
func (f *forwarder) stopForwarding() { f.stopped.Store(true) }
