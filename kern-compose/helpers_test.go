package main

import (
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kern/lib/kerntest"
)

func TestMain(m *testing.M) { kerntest.Main(m) }

// A login has the busybox image, and the stack "shop" in its home folder.
type login struct {
	*kerntest.Login
	t *testing.T
}

// as puts the test's thread, and so all that it starts, in a network that has only loopback.
func as(t *testing.T, account kerntest.Account) login {
	t.Helper()
	runtime.LockOSThread() // for good, so the thread ends with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Fatal(err)
	} else if err := exec.Command("/bin/busybox", "ip", "link", "set", "lo", "up").Run(); err != nil {
		t.Fatal(err)
	}
	l := login{kerntest.As(t, account), t}
	l.Env = append(l.Env, "COMPOSE_PROJECT_NAME=shop", "BASH_ENV="+l.WriteFile(".functions", functions, 0o644))
	stop := l.Command("kern", "stop", "--all", "-t", "0")
	stop = &exec.Cmd{Path: stop.Path, Args: stop.Args, Env: stop.Env, SysProcAttr: stop.SysProcAttr} // the test's context ends first
	t.Cleanup(func() { stop.Run() })
	l.Load("busybox", map[string]any{"Cmd": []string{"sleep", "1000"}}, kerntest.Busybox(t))
	return l
}

func user(t *testing.T) login {
	t.Helper()
	t.Parallel()
	return as(t, kerntest.User)
}

// write saves a file that is indented with tabs in the test, less those of its first line, and with two spaces for each other.
func (l login) write(name, text string) login {
	l.t.Helper()
	text = strings.TrimPrefix(text, "\n")
	margin := text[:len(text)-len(strings.TrimLeft(text, "\t"))]
	var lines []string
	for line := range strings.SplitSeq(text, "\n") {
		line = strings.TrimPrefix(line, margin)
		rest := strings.TrimLeft(line, "\t")
		lines = append(lines, strings.Repeat("  ", len(line)-len(rest))+rest)
	}
	l.WriteFile(name, strings.Join(lines, "\n")+"\n", 0o644)
	return l
}

func (l login) stack(text string) login { return l.write("compose.yaml", text) }

func (l login) compose(args ...string) kerntest.Result {
	l.t.Helper()
	return l.Kern(append([]string{"compose"}, args...)...)
}

// functions are for scripts: c is kern compose, up sorts what that prints, inside runs a script in a service, and get waits for a page.
const functions = `
c() { kern compose "$@"; }
up() { kern compose up "$@" | sort; }
inside() { kern compose exec -T "$1" sh -c "$2"; }
soon() { for _ in $(seq 1000); do "$@" 2>/dev/null && return; sleep 0.02; done; "$@"; }
get() { soon busybox wget -qO- "http://$1"; }
fails() { if "$@"; then echo "$* has not failed"; fi; }
`

// asRoot runs a root's script, and then the login's, in a mount namespace of their own.
func (l login) asRoot(setUp, script string) kerntest.Result {
	l.t.Helper()
	cmd := l.Command("unshare", "--mount", "bash", "-ec", setUp+`; setpriv --reuid $(stat -c %u .) --regid $(stat -c %g .) --clear-groups bash -euo pipefail -c "$0"`, script)
	cmd.SysProcAttr.Credential = nil
	return l.Run(cmd)
}

// copyIn puts the files of a folder, which the login may be unable to enter, in its home.
func (l login) copyIn(dir string) {
	l.t.Helper()
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(dir + "/" + name)
		l.WriteFile(name, string(content), 0o644)
		return err
	})
	if err != nil {
		l.t.Fatal(err)
	}
}
