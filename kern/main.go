// Command kern runs kern-VERB, from its own folder or else from PATH.
//
// It does without fmt, lib/cli and lib/sibling, which would add 350 KB to
// the three programs that a board needs.
package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"kern/lib/spelling"
	"kern/lib/version"
)

// The exit codes of every verb.
const (
	exitFailed        = 125
	exitCannotExecute = 126
)

func main() {
	if len(os.Args) < 2 {
		printHelp()
		return
	}
	switch verb, rest := os.Args[1], os.Args[2:]; verb {
	case "--version", "version":
		say("kern " + version.Number)
	case "help", "--help", "-h":
		if len(rest) > 0 && rest[0] != "help" && rest[0] != "--help" {
			execVerb(rest[0], append(rest[1:], "--help"))
		}
		printHelp()
	default:
		execVerb(verb, rest)
	}
}

// execVerb does not return.
func execVerb(verb string, args []string) {
	self, _ := os.Executable()
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), verbPrefix+verb), verbPrefix + verb} {
		if path, err := exec.LookPath(candidate); err == nil && isVerb(verb) {
			err = syscall.Exec(path, append([]string{path}, args...), os.Environ())
			fail(exitCannotExecute, "cannot execute "+strconv.Quote(path)+": "+err.Error())
		}
	}
	if isOwnVerb(verb) {
		fail(exitFailed, verbPrefix+verb+" is neither beside this program nor on PATH; install it")
	}
	if nearest, ok := spelling.Nearest(verb, append(installedVerbs(), "help", "--help", "--version")); ok {
		fail(exitFailed, strconv.Quote(verb)+" is not a kern verb; did you mean 'kern "+nearest+"'?")
	}
	fail(exitFailed, strconv.Quote(verb)+" is not a kern verb; see 'kern help'")
}

func say(line string) { os.Stdout.WriteString(line + "\n") }

func fail(code int, message string) {
	os.Stderr.WriteString("kern: " + message + "\n")
	os.Exit(code)
}
