package kerntest

import (
	"fmt"
	"strings"
	"testing"
)

// A Result is what a finished command did. Its checks end the test when they fail.
type Result struct {
	Stdout, Stderr string
	Code           int

	command string
	t       testing.TB
}

// Exits checks the exit code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	return r.check(r.Code == code, "exit code %d", code)
}

// Prints checks for success and for exactly these lines on stdout.
func (r Result) Prints(lines ...string) Result {
	r.t.Helper()
	return r.Exits(0).Shows(lines...)
}

// Shows checks for exactly these lines on stdout, whatever the exit code.
func (r Result) Shows(lines ...string) Result {
	r.t.Helper()
	want := strings.Join(lines, "\n")
	return r.check(strings.TrimSuffix(r.Stdout, "\n") == want, "on stdout:\n%s", want)
}

// Says checks that stderr holds each of the phrases.
func (r Result) Says(phrases ...string) Result {
	r.t.Helper()
	for _, phrase := range phrases {
		r.check(strings.Contains(r.Stderr, phrase), "%q on stderr", phrase)
	}
	return r
}

// Quietly checks that stderr is empty.
func (r Result) Quietly() Result {
	r.t.Helper()
	return r.check(r.Stderr == "", "nothing on stderr")
}

// Refuses checks for kern's own failure, with a message that holds each of the phrases.
func (r Result) Refuses(phrases ...string) Result {
	r.t.Helper()
	return r.Exits(125).Says(phrases...)
}

func (r Result) check(ok bool, want string, args ...any) Result {
	r.t.Helper()
	if !ok {
		r.t.Fatalf("%s\nwant %s\ngot exit code %d\nstdout:\n%.2000s\nstderr:\n%.2000s", r.command, fmt.Sprintf(want, args...), r.Code, r.Stdout, r.Stderr)
	}
	return r
}
