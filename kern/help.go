package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

type verbHelp struct{ verb, summary string }

var subjects = []struct {
	title string
	verbs []verbHelp
}{
	{"Boxes", []verbHelp{
		{"box", "run a command in a new, isolated box"},
		{"exec", "run a command in a running box"},
		{"attach", "connect your streams to a detached box"},
		{"stop", "end boxes in good order"},
		{"kill", "send a signal to boxes"},
		{"start", "start stopped boxes again"},
		{"pause", "freeze boxes"},
		{"unpause", "let frozen boxes go on"},
		{"update", "change the limits of boxes"},
		{"wait", "wait for boxes to end, and print their exit codes"},
		{"rm", "remove stopped boxes"},
	}},
	{"Looking at boxes", []verbHelp{
		{"ps", "list boxes"},
		{"logs", "print what a detached box has written"},
		{"inspect", "print the configuration and state of boxes"},
		{"stats", "show what boxes are using"},
		{"top", "watch and manage boxes, full screen"},
		{"events", "print what happens to boxes"},
	}},
	{"Files", []verbHelp{
		{"cp", "copy files into or out of a box"},
		{"diff", "list what a box has changed"},
		{"volume", "manage volumes"},
	}},
	{"Stacks and networks", []verbHelp{
		{"compose", "run the services of a compose file"},
		{"pod", "manage pods, in which boxes find each other by name"},
	}},
	{"Images", []verbHelp{
		{"pull", "fetch an image from a registry"},
		{"load", "read images from a Docker or OCI archive"},
		{"images", "list the stored images"},
		{"rmi", "remove images"},
		{"build", "make an image from a Dockerfile"},
		{"builds", "list past builds, or clear their cache"},
		{"commit", "make an image from a box"},
		{"tag", "give an image another name"},
		{"save", "write images to an archive"},
	}},
	{"Registries", []verbHelp{
		{"push", "send an image to a registry"},
		{"login", "store the password for a registry"},
		{"logout", "forget it"},
		{"search", "look for images in a registry"},
	}},
	{"Agents", []verbHelp{
		{"mcp", "serve a code interpreter over the Model Context Protocol"},
	}},
	{"The host", []verbHelp{
		{"run", "run a command on the host, with limits and no box"},
		{"doctor", "check what this host lets kern do, and show the fixes"},
		{"config", "list and edit resource profiles"},
		{"validate", "check the file of profiles"},
		{"gc", "reclaim the disk space that nothing uses"},
		{"completions", "print the completions for a shell"},
	}},
	{"Run by other verbs", []verbHelp{
		{"init", "supervise a detached box"},
		{"net", "be the network of a pod or a box"},
		{"stack", "load compose files"},
		{"scope", "get a cgroup from the systemd user manager"},
	}},
}

func printHelp() {
	say("Usage: kern VERB [ARGUMENTS]\n\nkern runs commands in isolated boxes, with no daemon and no root.")
	for _, subject := range subjects {
		say("\n" + subject.title + ":")
		for _, help := range subject.verbs {
			say("  " + help.verb + strings.Repeat(" ", max(1, 13-len(help.verb))) + help.summary)
		}
	}
	if added := slices.DeleteFunc(installedVerbs(), isOwnVerb); len(added) > 0 {
		say("\nAlso installed:\n  " + strings.Join(added, "\n  "))
	}
	say("\n'kern VERB --help' shows a verb's flags and examples; 'kern --version' shows the version.")
	say("Any program called kern-NAME, beside kern or on PATH, is the verb NAME.")
}

func isOwnVerb(verb string) bool {
	for _, subject := range subjects {
		if slices.ContainsFunc(subject.verbs, func(help verbHelp) bool { return help.verb == verb }) {
			return true
		}
	}
	return false
}

func installedVerbs() []string {
	self, _ := os.Executable()
	var verbs []string
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), filepath.Dir(self)) {
		folder, _ := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0) // PATH may name what is not there
		names, _ := folder.Readdirnames(0)
		folder.Close()
		for _, name := range names {
			if verb, ok := strings.CutPrefix(name, verbPrefix); ok && isVerb(verb) {
				if _, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
					verbs = append(verbs, verb)
				}
			}
		}
	}
	slices.Sort(verbs)
	return slices.Compact(verbs)
}
