package main

import (
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func TestMain(m *testing.M) { kerntest.Main(m) }

// A screen is kern top in a tmux of its own.
type screen struct {
	*kerntest.Login
	t *testing.T
}

// setUp runs a script in which box starts a detached busybox.
func setUp(t *testing.T, script string, args ...string) screen {
	t.Helper()
	t.Parallel()
	l := kerntest.As(t, kerntest.User)
	l.StopBoxesAtEnd()
	l.Env = append(l.Env, "LANG=C.UTF-8", "SHELL=/bin/sh")
	l.Load("busybox", nil, kerntest.Busybox(t)).Exits(0)
	l.Shell(`box() { kern box --image busybox -d "$@"; }; `+script, args...).Exits(0)
	return screen{l, t}
}

// open runs a command at 80x24. All that it writes to its terminal is also in the file raw.
func (s screen) open(command string) screen {
	s.t.Helper()
	s.tmux("-u", "-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", "read go; "+command+"; echo exit code $?; cat")
	s.t.Cleanup(func() { exec.Command("tmux", "-S", s.Path("tmux"), "kill-server").Run() })
	s.tmux("pipe-pane", "cat >"+s.Path("raw"))
	return s.press("Enter").shows(`1 Boxes`)
}

func (s screen) tmux(args ...string) string {
	s.t.Helper()
	return s.Run(s.Command("tmux", append([]string{"-S", s.Path("tmux")}, args...)...)).Exits(0).Stdout
}

func (s screen) press(keys ...string) screen {
	s.t.Helper()
	s.tmux(append([]string{"send-keys"}, keys...)...)
	return s
}

func (s screen) resize(columns, rows int) screen {
	s.t.Helper()
	s.tmux("resize-window", "-x", strconv.Itoa(columns), "-y", strconv.Itoa(rows))
	return s
}

func (s screen) await(what string, holds func(text string) bool) screen {
	s.t.Helper()
	var text string
	held := false
	defer func() {
		if !held {
			s.t.Logf("the screen:\n%s", text)
		}
	}()
	kerntest.Eventually(s.t, what, func() bool {
		text = s.tmux("capture-pane", "-p")
		held = holds(text)
		return held
	})
	return s
}

// shows waits for lines that match the patterns, in this order.
func (s screen) shows(patterns ...string) screen {
	s.t.Helper()
	pattern := regexp.MustCompile("(?m)" + strings.Join(patterns, "(?s:.*)"))
	return s.await("the screen shows "+pattern.String(), pattern.MatchString)
}

func (s screen) lacks(pattern string) screen {
	s.t.Helper()
	compiled := regexp.MustCompile("(?m)" + pattern)
	return s.await("the screen lacks "+pattern, func(text string) bool { return !compiled.MatchString(text) })
}

// quit returns all that kern top has written.
func (s screen) quit() (raw string) {
	s.t.Helper()
	s.press("C-c").shows("^exit code 0$").lacks("1 Boxes")
	kerntest.Eventually(s.t, "the output is copied", func() bool {
		raw = s.Shell("cat raw").Stdout
		return strings.Contains(raw, "exit code")
	})
	return raw
}
