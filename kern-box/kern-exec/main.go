// Command kern-exec runs a command in a running box.
package main

import (
	"cmp"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"kern/kern-box/internal/flagtype"
	"kern/kern-box/internal/relay"
	"kern/kern-box/internal/verb"
	"kern/lib/boxroot"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/sandbox"
)

var command = cli.Command{
	Verb:  "exec",
	Usage: "[flags] BOX [flags] [--] COMMAND...",
	About: `Run a command in a running box, with the user, environment, capabilities, filter
and limits of its workload. The command ends if kern is killed.`,
	Examples: []string{"kern exec db -it sh", "kern exec -u postgres db psql -c 'select 1'", "kern exec -i db -- tar -x <backup.tar"},
}

type options struct {
	interactive, terminal bool
	env, envFiles         []string
	workdir, user         string
}

func main() { cli.Main(run) }

func run(args []string) error {
	var o options
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.BoolVarP(&o.interactive, "interactive", "i", false, "pass stdin to the command")
	flags.BoolVarP(&o.terminal, "tty", "t", false, "give the command a terminal")
	flags.VarP(flagtype.Many(&o.env), "env", "e", "set `NAME[=VALUE]`; a bare name takes your value")
	flags.Var(flagtype.Many(&o.envFiles), "env-file", "read variables from `FILE`, one a line")
	flags.StringVarP(&o.workdir, "workdir", "w", "", "start in `DIR`")
	flags.StringVarP(&o.user, "user", "u", "", "run as `USER[:GROUP]`, by name or number")
	words, err := verb.Some(command, flags, args)
	if err == nil { // the command starts at the first word after the name that is no flag
		err = command.Parse(flags, words[1:])
	}
	if err != nil {
		return err
	}
	if flags.Arg(0) == "" {
		return command.UsageError("give a command to run")
	}
	box, err := verb.Find(words[0])
	if err != nil {
		return err
	}
	pidfd, err := box.OpenWorkload()
	if err != nil {
		return err
	} else if box.Status.State == boxstore.Paused {
		return fmt.Errorf("box %s is paused; use 'kern unpause' first", box.Name)
	}
	process, err := o.process(&box.Spec, pidfd, flags.Args())
	if err != nil {
		return err
	}

	var input *os.File
	if o.interactive {
		input = os.Stdin
	}
	streams, err := relay.Open(input, o.terminal)
	if err != nil {
		return err
	}
	running, err := sandbox.Enter(pidfd, &box.Spec, box.Status.Enforcement, process, streams.Stdio)
	if err != nil {
		return err
	}
	if err := streams.ForwardSignals(running); err != nil {
		running.Abort()
		return err
	}
	if !running.AwaitStart() {
		return running.Wait().Err
	}
	return relay.Exit(streams.Attend(running, func(sandbox.Outcome) {}))
}

// process lays the options over the workload's own process.
func (o *options) process(spec *boxspec.Spec, pidfd int, args []string) (*boxspec.Process, error) {
	process := spec.Process
	process.Args, process.Terminal, process.Workdir = args, o.terminal, cmp.Or(o.workdir, process.Workdir)
	if !path.IsAbs(process.Workdir) {
		return nil, fmt.Errorf("-w %s: the path must be absolute", o.workdir)
	}
	env, err := boxspec.UserEnv(o.envFiles, o.env)
	if err != nil {
		return nil, err
	}
	var defaults, home []string
	if o.terminal {
		defaults = []string{"TERM=xterm"}
	}
	if o.user != "" {
		account, err := lookupUser(pidfd, o.user)
		if err != nil {
			return nil, err
		}
		if !spec.IDs.Contains(account.Owner) {
			return nil, fmt.Errorf("-u %s: the box has no id %s; it has %s", o.user, account.Owner, spec.IDs)
		}
		if process.User = account.Within(spec.IDs); spec.HomeFollowsUser {
			home = []string{"HOME=" + account.Home}
		}
	}
	process.Env = boxspec.MergeEnv(defaults, process.Env, home, env)
	return &process, nil
}

// lookupUser reads the account files as they are now, since the box may have added users.
func lookupUser(pidfd int, who string) (boxroot.Account, error) {
	root, err := sandbox.OpenRoot(pidfd)
	if err != nil {
		return boxroot.Account{}, err
	}
	defer unix.Close(root)
	return boxroot.LookupUser(who, func(path string) ([]byte, error) { return sandbox.ReadIn(root, path, boxroot.MaxAccountFileSize) })
}
