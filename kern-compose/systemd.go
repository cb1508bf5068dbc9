package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/project"
	"kern/kern-compose/internal/stack"
	"kern/lib/cli"
)

// unitText waits for no network, since a user's manager cannot; it tries again instead. Each box has a supervisor
// of its own, so nothing of the command stays. ExecStopPost also runs after a start that has failed half way.
// What is left then is the kern-net of a network that other stacks are on, which must be neither killed nor waited for.
const unitText = `# Save as ~/.config/systemd/user/kern-%[1]s.service, then run:
#   systemctl --user enable --now kern-%[1]s && loginctl enable-linger
[Unit]
Description=kern stack %[1]s

[Service]
Type=oneshot
RemainAfterExit=yes
%[2]sExecStart=%[3]s
ExecReload=%[3]s
ExecStop=%[4]s
ExecStopPost=%[4]s
Restart=on-failure
RestartSec=10
KillMode=process
TimeoutStopSec=infinity
TasksMax=infinity

[Install]
WantedBy=default.target
`

func systemd(in *invocation) error {
	err := in.parse("[flags] [SERVICE...]", "Print a systemd user unit that starts the stack at boot, and stops it in good order.",
		"kern compose systemd >~/.config/systemd/user/kern-shop.service")
	if err != nil {
		return err
	}
	s, err := in.open()
	if err != nil {
		return err
	}
	p, err := load(s, plan.Request{Services: in.Args()})
	if err != nil {
		return err
	} else if err := review(p.Problems, plan.Fatal); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	choice, err := choiceOf(s)
	if err != nil {
		return err
	}
	for _, name := range p.ShellVariables {
		if !slices.Contains([]string{"HOME", "USER", "LOGNAME", "PWD"}, name) { // which the unit has
			cli.Notice("note: the files use %s from your shell, and the unit will not have it; put it in .env", name)
		}
	}
	environment := "Environment=" + quote("KERN_STATE_DIR="+string(s.Store.State)) + " " + quote("PWD="+s.Dir) + "\n"
	_, err = fmt.Printf(unitText, s.Name, environment,
		commandLine(self, slices.Concat(choice, []string{"up", "--"}, in.Args())),
		commandLine(self, []string{"--project-name=" + s.Name, "stop"}))
	return err
}

// choiceOf returns the flags that choose the same stack from any folder.
func choiceOf(s *stack.Stack) ([]string, error) {
	flags := []string{"--project-name=" + s.Name, "--project-directory=" + s.Dir}
	for i, path := range slices.Concat(s.Paths(), s.EnvFiles) {
		if info, err := os.Stat(path); path == project.Stdin || err != nil || !info.Mode().IsRegular() {
			return nil, fmt.Errorf("a unit needs files that stay, and %s is none; save it first", path)
		} else if i < len(s.Files) {
			flags = append(flags, "--file="+path)
		} else if path, err = filepath.Abs(path); err != nil {
			return nil, err
		} else {
			flags = append(flags, "--env-file="+path)
		}
	}
	for _, profile := range s.Profiles {
		flags = append(flags, "--profile="+profile)
	}
	return flags, nil
}

// commandLine starts with a colon, which turns off the expansion of variables.
func commandLine(program string, args []string) string {
	words := []string{quote(":" + program)}
	for _, arg := range args {
		words = append(words, quote(arg))
	}
	return strings.Join(words, " ")
}

// quote makes text one word of a unit file, whose escapes are those of Go.
func quote(text string) string {
	quoted := strconv.Quote(text)
	if quoted[1:len(quoted)-1] == text && !strings.ContainsAny(text, " ';") {
		quoted = text
	}
	return strings.ReplaceAll(quoted, "%", "%%")
}
