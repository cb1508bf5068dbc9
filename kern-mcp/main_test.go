package main

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"kern/lib/kerntest"
)

func TestMain(m *testing.M) { kerntest.Main(m) }

// A login cannot reach a registry: its proxy is a port on loopback that nothing listens on.
type login struct {
	*kerntest.Login
	t *testing.T
}

func as(t *testing.T, account kerntest.Account) login {
	l := login{kerntest.As(t, account), t}
	l.Env = append(l.Env, "HTTPS_PROXY=http://127.0.0.1:1", "HTTP_PROXY=http://127.0.0.1:1", "TMPDIR="+l.Path("tmp"))
	l.Shell("mkdir tmp").Exits(0)
	return l
}

// sandboxImage is a state directory in which kern-mcp has built its image from stand-in bases, and how that went.
var sandboxImage struct {
	once      sync.Once
	state     string
	remover   *os.File
	progress  []string
	firstCall reply
}

// user is a login that has the sandbox image. The test runs in parallel with others.
func user(t *testing.T) login {
	t.Helper()
	t.Parallel()
	l := as(t, kerntest.User)
	sandboxImage.once.Do(func() { buildSandboxImage(t) })
	if sandboxImage.state == "" {
		t.Fatal("the sandbox image could not be built")
	}
	l.Env = append(l.Env, "KERN_STATE_DIR="+sandboxImage.state)
	return l
}

func buildSandboxImage(t *testing.T) {
	l := as(t, kerntest.User)
	state, err := os.MkdirTemp("/var/tmp", "kerntest-")
	kerntest.Must(t, errors.Join(err, os.Chown(state, l.UID, l.GID)))
	// It outlives this test, and goes when the last has ended.
	remover := exec.Command("sh", "-c", `read _; rm -rf "$0"`, state)
	input, held, err := os.Pipe()
	remover.Stdin, sandboxImage.remover = input, held
	kerntest.Must(t, errors.Join(err, remover.Start()))

	l.Env = append(l.Env, "KERN_STATE_DIR="+state)
	dockerfile, err := os.ReadFile("internal/engine/Dockerfile")
	kerntest.Must(t, err)
	for _, from := range regexp.MustCompile(`(?m)^FROM ((\w+):\S+)`).FindAllStringSubmatch(string(dockerfile), -1) {
		standIn := from[2] + "-slim"
		l.Shell(`kern load -i "$1"; kern tag "$2" "$3"`, kerntest.ImageArchive(t, standIn), standIn, from[1]).Exits(0)
	}
	s := l.serve("TIMEOUT=2")
	s.send(request(1, "tools/call", object{"name": "run_code", "arguments": object{"code": "sleep 0.5; echo done", "language": "sh"},
		"_meta": object{"progressToken": "first"}}))
	m := s.receive()
	for ; m.Method != ""; m = s.receive() {
		sandboxImage.progress = append(sandboxImage.progress, m.Params.Message)
	}
	sandboxImage.firstCall = s.replyOf(m).exits(0)
	s.finish()
	sandboxImage.state = state
}

func holds(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is not in:\n%.3000s", phrase, text)
		}
	}
}

func lacks(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			t.Errorf("%q is in:\n%.3000s", phrase, text)
		}
	}
}
