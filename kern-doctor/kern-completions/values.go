package main

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"kern/lib/cli"
	"kern/lib/imagename"
)

// choicesInUsage matches the end of a flag's help, such as ": missing, always or never" or ": none, host or container:BOX".
var (
	choicesInUsage = regexp.MustCompile(`: ((?:[a-z][\w-]*, )*[a-z][\w-]* or [a-z][\w-]*:?)[A-Z]*(?:;|$)`)
	asides         = regexp.MustCompile(` \(.*?\)|\[.*?\]`)
)

func (l *line) valuesOf(flag *cli.Flag) (a answer) {
	if list := choicesInUsage.FindStringSubmatch(asides.ReplaceAllString(flag.Usage, "")); list != nil {
		for choice := range strings.SplitSeq(strings.Replace(list[1], " or ", ", ", 1), ", ") {
			a.candidates = append(a.candidates, candidate{word: choice})
		}
		return a
	}
	switch flag.Name {
	case "image":
		a.candidates = append(images(), candidate{"host", "the host's own programs"})
	case "pod":
		a.candidates = names("kern-pod", "")
	case "volume":
		a = answer{anyFiles, names("kern-volume", ":")}
	default:
		if flag.Value != "NAME" && flag.Value != "COMMAND" { // which mean other things among operands
			l.addValues(&a, flag.Value)
		}
	}
	return a
}

// addValues adds what a placeholder of the help stands for.
func (l *line) addValues(a *answer, placeholder string) {
	word, _, _ := strings.Cut(placeholder, "[")
	switch {
	case word == "BOX":
		a.candidates = append(a.candidates, boxes(l.verb, "")...)
	case strings.HasPrefix(word, "BOX:"):
		a.candidates = append(a.candidates, boxes(l.verb, ":")...)
	case word == "IMAGE" || word == "REF" || strings.Contains(placeholder, ":TAG"):
		a.candidates = append(a.candidates, images()...)
	case word == "PROFILE" || word == "KIND:NAME" && l.action != "add":
		a.candidates = append(a.candidates, profiles(word == "KIND:NAME")...)
	case word == "NAME" && (l.verb == "volume" || l.verb == "pod") && (l.action == "rm" || l.action == "inspect"):
		a.candidates = append(a.candidates, names("kern-"+l.verb, "")...)
	case word == "SERVICE":
		services, _ := ask("kern-compose", append(slices.Clone(l.verbFlags), "config", "--services")...)
		for service := range strings.FieldsSeq(string(services)) {
			a.candidates = append(a.candidates, candidate{word: service})
		}
	case slices.Contains([]string{"FILE", "PATH", "SRC", "DEST"}, word):
		a.paths = anyFiles
	case slices.Contains([]string{"DIR", "FOLDER", "CONTEXT"}, word) && a.paths == "":
		a.paths = onlyFolders
	}
}

// A listed is a row of any verb's JSON list.
type listed struct {
	Name, Image, ID, State, Status, Token, Backend string
}

// list returns nothing if the verb fails or is not installed.
func list(name string, args ...string) (rows []listed) {
	output, _ := ask(name, append(args, "--json")...)
	_ = json.Unmarshal(output, &rows)
	return rows
}

// statesFor has the verbs that are of use only on boxes in some states.
var statesFor = map[string][]string{
	"start": {"exited"}, "unpause": {"paused"},
	"exec": {"running"}, "attach": {"running"}, "pause": {"running"}, "stats": {"running", "paused"},
	"stop": {"starting", "running", "paused", "restarting"}, "kill": {"starting", "running", "paused", "restarting"},
}

func boxes(verb, suffix string) (found []candidate) {
	for _, box := range list("kern-ps", "--all") {
		if states := statesFor[verb]; states == nil || slices.Contains(states, box.State) {
			found = append(found, candidate{box.Name + suffix, box.Image + ", " + box.Status})
		}
	}
	return found
}

func images() (found []candidate) {
	for _, image := range list("kern-images") {
		if name, err := imagename.Parse(image.Image); err == nil && image.Image != image.ID {
			found = append(found, candidate{word: name.Short()})
		}
	}
	return found
}

func profiles(withPools bool) (found []candidate) {
	for _, entry := range list("kern-config", "list") {
		if withPools || entry.Backend != "" {
			found = append(found, candidate{word: entry.Token})
		}
	}
	return found
}

// names lists volumes or pods.
func names(program, suffix string) (found []candidate) {
	for _, row := range list(program, "ls") {
		found = append(found, candidate{word: row.Name + suffix})
	}
	return found
}
