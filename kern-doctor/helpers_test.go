package main

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func TestMain(m *testing.M) { kerntest.Main(m) }

type login struct {
	*kerntest.Login
	t *testing.T
}

func as(t *testing.T, account kerntest.Account) login {
	t.Helper()
	return login{kerntest.As(t, account), t}
}

const (
	doctor  = "kern doctor --json"
	runTrue = "kern box --image host -- true"
)

// A host is a way to run a command under some condition.
type host func(command string) kerntest.Result

// under runs commands as the last words of a script.
func (l login) under(script string) host {
	return func(command string) kerntest.Result { return l.Shell(script+` "$@"`, strings.Fields(command)...) }
}

// mocking runs commands as the login, after root has run setup in a mount namespace of their own.
func (l login) mocking(setup string) host {
	return func(command string) kerntest.Result {
		cmd := l.Command("unshare", "--mount", "sh", "-ec", setup+"\n"+`exec setpriv --reuid "$1" --regid "$2" --clear-groups sh -ec "$3"`,
			"sh", strconv.Itoa(l.UID), strconv.Itoa(l.GID), command)
		cmd.SysProcAttr.Credential = nil
		return l.Run(cmd)
	}
}

// failing has strace give a system call an error. Under it, set-uid programs do not work.
func (l login) failing(call, how string) host {
	return l.under("strace -f -qq -o /dev/null -e trace=" + call + " -e inject=" + call + ":" + how)
}

// A verdict is a report whose checks end the test when they fail.
type verdict struct {
	report
	t *testing.T
}

// examine runs kern doctor, and checks what holds of every report.
func (l login) examine(on host, canStart bool) verdict {
	l.t.Helper()
	result := on(doctor).Exits(map[bool]int{true: 0, false: 125}[canStart]).Quietly()
	v := verdict{t: l.t}
	if err := json.Unmarshal([]byte(result.Stdout), &v.report); err != nil || v.CanStart != canStart || v.GPUs == nil {
		l.t.Fatalf("%v: %s", err, result.Stdout)
	}
	for _, f := range v.Checks {
		if needsFix := f.Status == failed || f.Status == warning; f.Detail == "" || needsFix != (f.Fix != "") {
			l.t.Errorf("want a detail, and a fix only for what is wrong: %+v", f)
		}
	}
	l.Shell("find . -name '.kern-doctor-*' -print -prune 2>/dev/null || true").Prints()
	return v
}

func (v verdict) find(name string) finding {
	v.t.Helper()
	i := slices.IndexFunc(v.Checks, func(f finding) bool { return f.Name == name })
	if i < 0 {
		v.t.Fatalf("no check of %s in\n%s", name, v.report)
	}
	return v.Checks[i]
}

func (v verdict) has(name string, want status, phrases ...string) verdict {
	v.t.Helper()
	f := v.find(name)
	if f.Status != want || slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(f.Detail+"\n"+f.Fix, p) }) {
		v.t.Fatalf("want %s to be %s, with %q, in\n%s", name, want, phrases, v.report)
	}
	return v
}

func (v verdict) all(want status, names ...string) verdict {
	v.t.Helper()
	for _, name := range names {
		v.has(name, want)
	}
	return v
}

// agreesWithBox checks that a box fails there, with the fix of both this check and the doctor's own box.
func (v verdict) agreesWithBox(on host, name string) verdict {
	v.t.Helper()
	fix := v.has(name, failed).find(name).Fix
	on(runTrue).Refuses(fix)
	return v.has(boxCheck, failed, fix)
}

// inBox runs commands in a box of the host's programs.
func (l login) inBox(flags string) host {
	return l.under("kern box --image host -v " + kerntest.Bin + ":/kern:ro -e PATH=/kern:/usr/bin:/bin " + flags + " --")
}
