// Command kern-doctor tries what a box needs of this host, and shows the fixes.
package main

import (
	"cmp"
	"encoding/json"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"kern/kern-doctor/internal/config"
	"kern/kern-doctor/internal/gpu"
	"kern/lib/cli"
)

var command = cli.Command{
	Verb:  "doctor",
	Usage: "[--json]",
	About: `Try each step of starting a box on this host, and each means of limiting one, and
show the fix for whatever fails. List the GPUs. Exits 125 if no box can start.`,
	Examples: []string{"kern doctor", `kern doctor --json | jq '.checks[] | select(.status != "ok")'`},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	profiles := config.Flag(flags)
	asJSON := flags.Bool("json", false, "print the result as a JSON object")
	if err := command.Parse(flags, args); err != nil {
		return err
	} else if flags.NArg() > 0 {
		return command.UsageError("doctor takes no arguments")
	}
	r, err := examine(*profiles)
	if err != nil {
		return err
	}
	if r.GPUs, err = gpu.List("/sys", "/proc"); err != nil {
		cli.Notice("%v", err)
		r.GPUs = []gpu.GPU{}
	}
	if *asJSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(r)
	} else {
		_, err = os.Stdout.WriteString(r.String())
	}
	if err == nil && !r.CanStart {
		return &cli.Exit{Code: cli.ExitFailed}
	}
	return err
}

// examine runs the checks. A signal ends it only between two, so that nothing is left behind.
func examine(profiles string) (r report, err error) {
	signals := make(chan os.Signal, 1)
	for _, s := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	// A filter around kern may kill a trial, which must leave no core file.
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return r, os.NewSyscallError("setrlimit", err)
	}
	var place workplace
	defer func() { err = cmp.Or(err, place.remove()) }()
	for _, c := range checks(&place, profiles) {
		r.Checks = append(r.Checks, c.run(r))
		select {
		case s := <-signals:
			return r, &cli.Exit{Code: cli.ExitSignalBase + int(s.(unix.Signal))}
		default:
		}
	}
	r.conclude()
	return r, nil
}
