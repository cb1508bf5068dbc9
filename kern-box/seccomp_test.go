package main

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kern/lib/kerntest"
)

var ptraceCall = strconv.Itoa(unix.SYS_PTRACE)

// answers makes each call in a box, and returns its errno.
func (l login) answers(calls [][]uint64, flags ...string) []string {
	l.t.Helper()
	var script string
	for _, call := range calls {
		script += "/probe call " + strings.Trim(fmt.Sprint(call), "[]") + "\n"
	}
	answers := strings.Fields(l.sh(script, flags...).Exits(0).Stdout)
	if len(answers) != len(calls) {
		l.t.Fatalf("%d answers to %d calls", len(answers), len(calls))
	}
	return answers
}

func TestOnlyTheAllowlistHidesUnlistedCalls(t *testing.T) {
	l := user(t)
	probe := l.withProbe()
	calls := [][]uint64{{unix.SYS_SETHOSTNAME}, {unix.SYS_PERSONALITY, 0x40000}}
	kerntest.Equal(t, "the allowlist's answer", fmt.Sprint(l.answers(calls, probe...)), "[38 1]")
	kerntest.Equal(t, "the answer with SYS_ADMIN", l.answers(calls, append(probe, "--cap-add=SYS_ADMIN")...)[0], "0")
	l.Env = append(l.Env, "KERN_SECCOMP=denylist")
	kerntest.Equal(t, "the denylist's answer", fmt.Sprint(l.answers(calls, probe...)), "[1 0]")
	l.Shell("KERN_SECCOMP=off kern box --image busybox").Refuses("KERN_SECCOMP=off")
}

func TestAForeignABIIsKilled(t *testing.T) {
	l := user(t)
	probe := l.withProbe("GOARCH=" + map[string]string{"amd64": "386", "arm64": "arm"}[runtime.GOARCH])
	l.Shell("./probe touch 1").Exits(0)
	l.box(append(probe, "--", "/probe", "touch", "1")...).Exits(128 + 31).Says("forbidden system call")
}
