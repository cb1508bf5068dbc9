package main

import (
	"os"
	"runtime"
)

// With one processor the Go runtime starts fewer threads and keeps one set of
// caches, which saves a sixth of the launcher's memory and a little of its start.
// Only the environment can say so in time, so scripts/build makes entry the
// executable's entry point.

// entry moves the arguments and the environment two words down the stack, which
// keeps it aligned. It puts oneProcessor in both that come free, where a variable
// of the caller's takes precedence, and starts the runtime.
func entry()

// ownSpelling tells entry's variable from the caller's.
const ownSpelling = "01"

var oneProcessor = "GOMAXPROCS=" + ownSpelling + "\x00"

// hideOneProcessor keeps the variable from the programs that this one runs. It returns what lifts the limit.
func hideOneProcessor() (useAll func()) {
	if os.Getenv("GOMAXPROCS") != ownSpelling {
		return func() {}
	}
	os.Unsetenv("GOMAXPROCS")
	return runtime.SetDefaultGOMAXPROCS
}

var useAllProcessors = hideOneProcessor()

// Only the linker and the assembly use these, and linters read neither.
var _, _ = entry, oneProcessor
