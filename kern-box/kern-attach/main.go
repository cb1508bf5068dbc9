// Command kern-attach connects the caller's streams to a detached box.
package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kern/kern-box/internal/control"
	"kern/kern-box/internal/logview"
	"kern/kern-box/internal/relay"
	"kern/kern-box/internal/verb"
	"kern/lib/boxstore"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "attach",
	Usage: "[flags] BOX",
	About: `Show a detached box's output from now on and, if it was started with -i, give it
your input. With a terminal, Ctrl-P Ctrl-Q leaves it running; without, so does a
third Ctrl-C. When the workload ends, kern exits with its code.`,
	Examples: []string{"kern box dev --image alpine -dit -- sh; kern attach dev", "kern attach --sig-proxy=false db"},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	noStdin := flags.Bool("no-stdin", false, "give the box no input")
	proxy := flags.Bool("sig-proxy", true, "pass signals such as Ctrl-C on to the box")
	box, err := verb.One(command, flags, args)
	if err != nil {
		return err
	} else if box.Spec.Service == nil {
		return verb.ErrForeground(box, "streams to attach to")
	}
	var view logview.View
	if err := view.Open(box, 0, time.Time{}); err != nil {
		return err
	} else if !box.Status.HasWorkload() {
		return box.NotRunning()
	} else if box.Status.State == boxstore.Paused {
		return fmt.Errorf("box %s is paused; use 'kern unpause' first", box.Name)
	}
	workload := box.Status.Workload
	input, err := box.Ask(boxstore.ShareInput)
	if err != nil {
		return err
	}
	var keys *os.File
	if box.Spec.Service.OpenStdin && !*noStdin && input >= 0 {
		keys = os.Stdin
	}
	if box.Spec.Process.Terminal && input >= 0 {
		relay.TakeTerminal(keys, input)
		defer relay.RestoreTerminal()
	}
	if keys != nil {
		go typeInto(os.NewFile(uintptr(input), "the box's input"), box.Spec.Process.Terminal)
	}
	interrupts := 0
	err = relay.OnSignal(func(signal unix.Signal) {
		if signal == unix.SIGINT || signal == unix.SIGTERM {
			interrupts++
		}
		// A terminal that closes must not take a service with it.
		if !*proxy || signal == unix.SIGHUP || interrupts == mostInterrupts {
			leave(cli.ExitSignalBase + int(signal))
		}
		if current, err := box.Store.Find(box.Spec.ID); err == nil {
			_ = control.Signal(current, signal) // it may have just ended
			current.Close()
		}
	})
	if err != nil {
		return err
	}
	if err := view.PrintRun(workload); err != nil {
		return err
	}
	return &cli.Exit{Code: box.Status.ExitCode}
}

// mostInterrupts is the way out from a box that ignores them, as in Docker.
const mostInterrupts = 3

func leave(code int) {
	relay.RestoreTerminal()
	os.Exit(code)
}

const controlP, controlQ = 0x10, 0x11

// typeInto leaves the box's input open at the end of the caller's, so that it can be attached again.
func typeInto(input *os.File, terminal bool) {
	if !terminal {
		_, _ = io.Copy(input, os.Stdin) // fails only once the box has ended
		return
	}
	for keys, held := bufio.NewReader(os.Stdin), false; ; {
		key, err := keys.ReadByte()
		if err != nil {
			return
		} else if held && key == controlQ {
			leave(0)
		}
		var typed []byte
		if held {
			typed = append(typed, controlP)
		}
		if held = key == controlP; !held {
			typed = append(typed, key)
		}
		if _, err := input.Write(typed); err != nil {
			return
		}
	}
}
