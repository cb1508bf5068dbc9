// Command kern runs kern-VERB, from its own folder or else from PATH.
//
// It does without lib/cli and lib/sibling, whose flag parser would add 180 KB
// to the three programs that a board needs.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
		fmt.Println("kern", version.Number)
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
			fail(exitCannotExecute, "cannot execute %q: %v", path, err)
		}
	}
	if isOwnVerb(verb) {
		fail(exitFailed, "%s is neither beside this program nor on PATH; install it", verbPrefix+verb)
	}
	if nearest, ok := spelling.Nearest(verb, append(installedVerbs(), "help", "--help", "--version")); ok {
		fail(exitFailed, "%q is not a kern verb; did you mean 'kern %s'?", verb, nearest)
	}
	fail(exitFailed, "%q is not a kern verb; see 'kern help'", verb)
}

func fail(code int, format string, args ...any) {
	fmt.Fprintf(os.Stderr, "kern: "+format+"\n", args...)
	os.Exit(code)
}
