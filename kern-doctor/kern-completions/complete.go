package main

import (
	"fmt"
	"slices"
	"strings"

	"kern/lib/cli"
)

type candidate struct{ word, summary string }

// What a shell should add to the candidates from the file system.
const (
	anyFiles    = "files"
	onlyFolders = "folders"
)

// An answer is what may stand where the cursor is.
type answer struct {
	paths      string
	candidates []candidate
}

// print gives the scripts a line for the paths, and then one for each candidate, with its summary after a tab.
func (a answer) print() error {
	lines := []string{"paths=" + a.paths}
	for _, c := range a.candidates {
		if line := cli.Printable(c.word) + "\t" + cli.Printable(c.summary); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	_, err := fmt.Println(strings.Join(lines, "\n"))
	return err
}

// complete takes the words after "kern". The last is the one being typed, and may be empty.
func complete(words []string) answer {
	before, typed := words[:len(words)-1], words[len(words)-1]
	if len(before) > 0 && before[0] == "help" {
		before = before[1:]
	}
	var a answer
	if len(before) == 0 {
		a.candidates = verbCandidates()
	} else if l, err := readLine(before[0], before[1:]); err != nil {
		a.paths = anyFiles
	} else {
		a = l.next(typed)
	}
	a.candidates = slices.DeleteFunc(a.candidates, func(c candidate) bool { return !strings.HasPrefix(c.word, typed) })
	return a
}

func verbCandidates() []candidate {
	all := []candidate{{"help", "list the verbs"}, {"--version", "print the version"}}
	verbs, _ := installedVerbs() // a Tab is no time for errors
	for _, v := range verbs {
		if v.subject != hiddenSubject {
			all = append(all, candidate{v.name, v.summary})
		}
	}
	return all
}

// A line is the finished words that follow a verb.
type line struct {
	cli.Description
	verb, action string
	actions      []candidate // while none has been chosen
	verbFlags    []string    // the words before the action
	operands     int
	afterDashes  bool
	awaited      *cli.Flag // whose value comes next
}

func readLine(verb string, words []string) (l line, err error) {
	l.verb = verb
	if l.Description, err = describe(verb); err != nil {
		return l, err
	}
	l.actions = actionsOf(l.Description)
	for i, word := range words {
		switch {
		case l.awaited != nil:
			l.awaited = nil
		case word == "--":
			l.afterDashes = true
		case len(word) > 1 && word[0] == '-' && !l.inCommand():
			l.awaited = l.awaiting(word)
		case l.filesComeFirst() && !slices.ContainsFunc(l.actions, func(c candidate) bool { return c.word == word }):
		case l.actions != nil:
			l.action, l.actions, l.verbFlags = word, nil, words[:i]
			if l.Description, err = describe(verb, word); err != nil {
				return l, err
			}
		default:
			l.operands++
		}
	}
	return l, nil
}

// filesComeFirst reports whether a file may stand before the action, as in kern compose stack.toml up.
func (l *line) filesComeFirst() bool {
	return l.actions != nil && strings.HasPrefix(l.Usage, "[FILE...]")
}

// inCommand reports whether the words are now those of another program.
func (l *line) inCommand() bool {
	return l.afterDashes || l.operands > 0 && slices.Equal(operandsAt(usageOf(l.Description), l.operands-1), []string{"COMMAND"})
}

// awaiting returns the flag in a word that takes the next word for its value, if any.
func (l *line) awaiting(word string) *cli.Flag {
	name, long := strings.CutPrefix(word, "--")
	if !long { // of a run of letters, the first that takes a value takes the rest
		for i := 1; i < len(word); i++ {
			if flag := l.valued(word[i : i+1]); flag != nil && i == len(word)-1 {
				return flag
			} else if flag != nil {
				break
			}
		}
		return nil
	}
	if flag := l.valued(name); flag != nil && !flag.Optional {
		return flag
	}
	return nil
}

func (l *line) valued(name string) *cli.Flag {
	for i, flag := range l.Flags {
		if flag.Value != "" && name != "" && (flag.Name == name || flag.Short == name) {
			return &l.Flags[i]
		}
	}
	return nil
}

func (l *line) next(typed string) (a answer) {
	name, _, hasValue := strings.Cut(typed, "=")
	switch flag := l.valued(strings.TrimLeft(name, "-")); {
	case l.awaited != nil:
		return l.valuesOf(l.awaited)
	case l.inCommand():
		a.paths = anyFiles
	case strings.HasPrefix(typed, "-") && hasValue && flag != nil:
		a = l.valuesOf(flag)
		for i := range a.candidates {
			a.candidates[i].word = name + "=" + a.candidates[i].word
		}
	case strings.HasPrefix(typed, "-"):
		for _, flag := range append(l.Flags, cli.Flag{Name: "help", Usage: "show the flags and examples"}) {
			a.candidates = append(a.candidates, candidate{"--" + flag.Name, flag.Usage})
			if flag.Short != "" {
				a.candidates = append(a.candidates, candidate{"-" + flag.Short, flag.Usage})
			}
		}
	case l.actions != nil:
		a.candidates = l.actions
		// Files would clutter the list of actions, and keep one from being completed.
		if l.filesComeFirst() && !slices.ContainsFunc(l.actions, func(c candidate) bool { return strings.HasPrefix(c.word, typed) }) {
			a.paths = anyFiles
		}
	default:
		for _, placeholder := range operandsAt(usageOf(l.Description), l.operands) {
			l.addValues(&a, placeholder)
		}
	}
	return a
}
