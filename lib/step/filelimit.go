package step

import (
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// Go raises its own limit on open files, and children must not inherit that.
// The original is private to package syscall, which puts it back before any
// exec, even one that fails.
var restoreFileLimit = sync.OnceFunc(func() { _ = syscall.Exec("", nil, nil) })

var callersFileLimit atomic.Pointer[unix.Rlimit]

// RaiseFileLimit lets this process open as many files as it may, and returns how many.
// From then on, a list that executes a workload must have KeepFileLimit.
var RaiseFileLimit = sync.OnceValue(func() int {
	restoreFileLimit()
	limit := new(unix.Rlimit)
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, limit) // of itself
	if unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit.Max, Max: limit.Max}) != nil {
		return int(limit.Cur)
	}
	callersFileLimit.Store(limit)
	return int(limit.Max)
})

// KeepFileLimit adds the step, if one is needed, that undoes RaiseFileLimit.
func (l *List) KeepFileLimit() {
	if limit := callersFileLimit.Load(); limit != nil {
		l.Add("", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, limit, 0)
	}
}
