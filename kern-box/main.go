// Command kern-box runs a command in a new box.
package main

import (
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"kern/kern-box/internal/relay"
	"kern/lib/cli"
	"kern/lib/sandbox"
)

func main() {
	sandbox.HandleReentry()
	cli.Main(run)
}

func run(args []string) error {
	opts, err := parseOptions(args)
	if err != nil {
		return err
	}
	status, err := openStatus(opts.statusFD)
	if err != nil {
		return err
	}
	outcome, err := runBox(opts)
	if writeErr := status.write(outcome, err); writeErr != nil {
		return writeErr
	}
	return err
}

func runBox(opts *options) (outcome sandbox.Outcome, err error) {
	spec, err := opts.spec()
	if err != nil {
		return outcome, err
	}
	box, err := sandbox.New(spec.HostNet)
	if err != nil {
		return outcome, err
	}
	running = box
	if !opts.plan {
		if err := box.Begin(); err != nil {
			return outcome, err
		}
	}
	config, err := configure(opts, spec)
	if err != nil {
		return outcome, err
	}
	if opts.plan {
		return outcome, printPlan(box, config)
	}
	box.MapIDs(config.IDs)

	streams, err := relay.Open(opts.input(), spec.Process.Terminal)
	if err != nil {
		return outcome, err
	}
	config.Stdio = streams.Stdio
	if err := box.Run(config); err != nil {
		return outcome, err
	}
	if opts.timeout > 0 {
		time.AfterFunc(time.Duration(opts.timeout), func() { box.Kill(sandbox.FaultTimeout, unix.SIGKILL) })
	}
	outcome, lostOutput := streams.Attend(box)
	box.WriteTimings(os.Stderr)
	runtime.KeepAlive(running)
	return outcome, exitFor(outcome, lostOutput, opts)
}

// running keeps the box's steps in memory until this process has gone.
var running *sandbox.Box

func exitFor(outcome sandbox.Outcome, lostOutput error, opts *options) error {
	exit := &cli.Exit{Code: outcome.Code, Err: lostOutput}
	switch {
	case outcome.Err != nil:
		return outcome.Err
	case outcome.Fault == sandbox.FaultTimeout:
		exit.Err = fmt.Errorf("the box was killed after its --timeout of %s", &opts.timeout)
	case outcome.Fault == sandbox.FaultEscapeBlocked:
		exit.Err = fmt.Errorf("the box was killed for a forbidden system call, such as mount, unshare or ptrace")
	case lostOutput != nil && outcome.Code == 0:
		exit.Code = cli.ExitFailed
	}
	return exit
}

func printPlan(box *sandbox.Box, config sandbox.Config) error {
	lines, err := box.Describe(config)
	for _, line := range lines {
		fmt.Println(cli.Printable(line))
	}
	return err
}
