package main

import (
	"bytes"
	"errors"
	"os/exec"
	"strings"
	"syscall"

	tea "charm.land/bubbletea/v2"

	"kern/lib/cli"
	"kern/lib/sibling"
)

// An action is a run of an ordinary verb.
type action struct {
	question string // empty if it needs no confirmation
	what     string // as in "stop web"
	verb     []string
}

// finished is the message at the end of an action.
type finished struct {
	what string
	err  error
}

func (a action) run() tea.Msg {
	_, err := runVerb(a.verb)
	return finished{a.what, err}
}

// verbCommand gathers what the verb says on stderr, for explain.
func verbCommand(words ...string) *exec.Cmd {
	path, err := sibling.Find("kern-" + words[0])
	return &exec.Cmd{Path: path, Args: append([]string{path}, words[1:]...), Err: err, Stderr: new(bytes.Buffer)}
}

func runVerb(words []string) ([]byte, error) {
	cmd := verbCommand(words...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that a stop is seen through if the terminal closes
	output, err := cmd.Output()
	return output, explain(cmd, err)
}

// explain puts the verb's own words in place of its exit status.
func explain(cmd *exec.Cmd, err error) error {
	if said := strings.TrimSpace(cmd.Stderr.(*bytes.Buffer).String()); err != nil && said != "" {
		return errors.New(strings.ReplaceAll(strings.TrimPrefix(said, "kern: "), "\n", " "))
	}
	return err
}

// openShell hands the terminal to kern exec until the user leaves the shell.
func openShell(r *row) tea.Cmd {
	cmd := verbCommand("exec", "-it", r.key, "--", "sh", "-c", "command -v bash >/dev/null && exec bash; exec sh")
	return tea.ExecProcess(cmd, func(err error) tea.Msg {
		// Any code but kern's own is that of the user's last command.
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() != cli.ExitFailed && cmd.Stderr.(*bytes.Buffer).Len() == 0 {
			err = nil
		}
		return finished{err: explain(cmd, err)}
	})
}
