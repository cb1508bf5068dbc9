// Package cli holds the conventions that every verb shares: exit codes,
// messages on stderr, flag parsing and help.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"
)

// Exit codes that are kern's own. Any other belongs to the workload.
const (
	ExitFailed        = 125
	ExitCannotExecute = 126
	ExitNotFound      = 127
	ExitSignalBase    = 128
)

// An Exit is an error that chooses the exit code. With a nil Err nothing is printed.
type Exit struct {
	Code int
	Err  error
}

func (e *Exit) Error() string {
	if e.Err == nil {
		return "exit status " + strconv.Itoa(e.Code)
	}
	return e.Err.Error()
}

func (e *Exit) Unwrap() error { return e.Err }

// A Hinted error is followed by lines of kern's own that show the fix.
type Hinted struct {
	Err  error
	Hint string
}

func (h *Hinted) Error() string { return h.Err.Error() }
func (h *Hinted) Unwrap() error { return h.Err }

// Main calls run with the arguments, reports its error and exits.
func Main(run func(args []string) error) {
	growStack(0)
	err := run(os.Args[1:])
	Report(err)
	os.Exit(ExitCode(err))
}

// Report prints an error, if it has anything to say.
func Report(err error) {
	if exit, ok := errors.AsType[*Exit](err); err != nil && (!ok || exit.Err != nil) {
		Notice("%v", err)
	}
	if hinted, ok := errors.AsType[*Hinted](err); ok {
		for line := range strings.SplitSeq(hinted.Hint, "\n") {
			fmt.Fprintln(os.Stderr, Printable(line))
		}
	}
}

// ExitCode is the code with which Main exits for err.
func ExitCode(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*Exit](err); ok {
		return exit.Code
	}
	return ExitFailed
}

// Notice prints one line on stderr.
func Notice(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "kern:", Printable(fmt.Sprintf(format, args...)))
}

// Printable escapes whatever a terminal would act on rather than show, since
// messages and tables quote images, registries and files.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// growStack has the runtime enlarge the stack once, while there is nothing on it
// to move. Left to grow step by step, it costs a brief verb a hundredth of its time.
//
//go:noinline
func growStack(index int) byte {
	if index == 0 { // so that the frame's pages are not touched
		return 0
	}
	var frame [16 << 10]byte
	return frame[index]
}
