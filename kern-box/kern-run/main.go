// Command kern-run runs a command on the host, with limits and no box.
package main

import (
	"os"

	"golang.org/x/sys/unix"

	"kern/kern-box/internal/limitflag"
	"kern/kern-box/internal/relay"
	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/procfs"
	"kern/lib/sandbox"
)

var command = cli.Command{
	Verb:  "run",
	Usage: "[flags] [PROFILE...] [--] COMMAND...",
	About: `Run a command on the host with the limits that a box would have. It is not isolated:
it has your files, environment, network and terminal. Whatever it has started
ends with it. To run an image, use kern box.`,
	Examples: []string{
		"kern run --memory 2g --cpus 2 -- make -j8",
		"kern run vcpu:heavy -- ./train.sh",
		"kern run --landlock-rw ./out --landlock-rw /tmp -- ./build.sh",
	},
}

func main() {
	sandbox.HandleReentry()
	cli.Main(run)
}

func run(args []string) error {
	var opts limitflag.Options
	words, err := parse(&opts, args)
	if err != nil {
		return err
	}
	changes, err := opts.WithoutBox()
	if err != nil {
		return err
	}
	limits, err := opts.ForStart(boxspec.DefaultLimits, changes)
	if err != nil {
		return err
	}
	env := os.Environ()
	if _, set := os.LookupEnv("PATH"); !set { // an empty one would mean the working folder
		env = append(env, "PATH=/usr/local/bin:/usr/bin:/bin")
	}
	// Caught from before the start, so that no signal is lost or leaves the command unwatched.
	started := make(chan *sandbox.Process, 1)
	err = relay.OnSignal(func(caught unix.Signal) {
		process := <-started
		if started <- process; !fromKeyboard(caught) {
			process.Signal(caught)
		}
	})
	if err != nil {
		return err
	}
	process, err := sandbox.RunOnHost(&boxspec.Process{Args: words, Env: env}, limits, opts.Writable)
	if err != nil {
		return err
	}
	process.GiveNotices()
	process.AwaitStart()
	started <- process
	return relay.Exit(process.Wait(), nil)
}

// parse returns the command, which starts after -- or at the first word that is neither flag nor profile.
func parse(opts *limitflag.Options, args []string) ([]string, error) {
	flags := command.Flags()
	flags.SetInterspersed(false)
	opts.DefineForStart(flags)
	for {
		if err := command.Parse(flags, args); err != nil {
			return nil, err
		}
		if args = flags.Args(); len(args) == 0 || args[0] == "" {
			return nil, command.UsageError("give a command to run")
		}
		if flags.ArgsLenAtDash() == 0 || len(opts.TakeTokens(args[:1])) > 0 {
			return args, nil
		}
		args = args[1:]
	}
}

// fromKeyboard reports whether the terminal is likely to have sent the command this signal too.
func fromKeyboard(caught unix.Signal) bool {
	return (caught == unix.SIGINT || caught == unix.SIGQUIT) && procfs.Host.InForeground(os.Getpid())
}
