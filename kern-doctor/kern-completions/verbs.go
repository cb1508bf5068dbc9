package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"kern/lib/cli"
	"kern/lib/sibling"
)

// patience keeps a program that does not answer from freezing the user's shell.
const patience = 5 * time.Second

// ask runs a sibling for its stdout.
func ask(name string, args ...string) ([]byte, error) {
	path, err := sibling.Find(name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), cli.DescribeVariable+"=json"), time.Second
	return cmd.Output()
}

// A verb is an installed one, as kern help lists it.
type verb struct {
	name, summary string // a verb that the user has added has no summary
	subject       string
}

// hiddenSubject has the verbs that nobody types.
const hiddenSubject = "Run by other verbs"

func installedVerbs() (verbs []verb, err error) {
	help, err := ask("kern", "help")
	var subject string
	for line := range strings.Lines(string(help)) {
		if title, ok := strings.CutSuffix(line, ":\n"); ok {
			subject = title
		} else if strings.HasPrefix(line, "  ") {
			name, summary, _ := strings.Cut(strings.TrimSpace(line), " ")
			if _, err := sibling.Find("kern-" + name); err == nil {
				verbs = append(verbs, verb{name, strings.TrimSpace(summary), subject})
			}
		}
	}
	return verbs, err
}

// describe asks a verb, or one of its actions, for its help.
func describe(verb string, action ...string) (d cli.Description, err error) {
	output, err := ask("kern-"+verb, append(action, "--help")...)
	if err == nil {
		err = json.Unmarshal(output, &d)
	}
	if err != nil {
		err = fmt.Errorf("the help of 'kern %s': %w", strings.Join(append([]string{verb}, action...), " "), err)
	}
	return d, err
}

var (
	actionChoice = regexp.MustCompile(`(?:^| )([a-z-]+(?:\|[a-z-]+)+|ACTION)(?: |$)`)
	actionLine   = regexp.MustCompile(`(?m)^  ([a-z-]+(?:, [a-z-]+)*)(?:.*  +(.*)|\b.*)$`)
)

// actionsOf finds the words that may follow a verb. Its usage has them as
// "a|b|c", or has ACTION and leaves them to an indented list in its text.
func actionsOf(d cli.Description) (actions []candidate) {
	choice := actionChoice.FindStringSubmatch(d.Usage)
	if choice == nil {
		return nil
	}
	names, summaries := strings.Split(choice[1], "|"), map[string]string{}
	for _, line := range actionLine.FindAllStringSubmatch(d.About, -1) {
		for name := range strings.SplitSeq(line[1], ", ") {
			if summaries[name] = line[2]; choice[1] == "ACTION" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	for _, name := range names {
		if name != "ACTION" {
			actions = append(actions, candidate{name, summaries[name]})
		}
	}
	return actions
}

// usageOf is what may follow the word of an action, which may share its verb's description.
func usageOf(d cli.Description) string {
	if choice := actionChoice.FindStringIndex(d.Usage); choice != nil {
		return d.Usage[choice[1]:]
	}
	return d.Usage
}
