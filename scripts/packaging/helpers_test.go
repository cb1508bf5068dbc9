// Package packaging tests scripts/install and scripts/release: each way of getting kern must run a box, outside the checkout.
package packaging

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"kern/lib/kerntest"
)

// shared has what several tests need, and every account can read it.
var shared string

// commitTime is 2023-11-14 22:13:20, which every packed file must have.
const commitTime = "1700000000"

func TestMain(m *testing.M) {
	var err error
	if shared, err = os.MkdirTemp("/var/tmp", "kern-packaging-"); err != nil || os.Chmod(shared, 0o755) != nil {
		log.Fatal("cannot make a folder in /var/tmp: ", err)
	}
	defer os.RemoveAll(shared)
	if kerntest.Bin == "" {
		log.Panic("KERN_TEST_BIN is not set; use scripts/test")
	}
	m.Run()
}

// asRoot runs a script that may build, and so needs root's Go caches and more time than a login gives.
func asRoot(script string, args ...string) (string, error) {
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = shared
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", script, err, output)
	}
	return string(output), err
}

// made returns a function that makes shared/name once, by a script that is given that path.
func made(name, script string, args ...string) func(*testing.T) string {
	once := sync.OnceValues(func() (string, error) {
		return asRoot(script, append([]string{filepath.Join(shared, name)}, args...)...)
	})
	return func(t *testing.T) string {
		t.Helper()
		if _, err := once(); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(shared, name)
	}
}

var checkout, _ = filepath.Abs("../..")

// repository has the working tree as its one commit, so that what is not yet committed is tested too.
var repository = made("repository", `git init -q "$1"; git -C "$2" ls-files -zco --exclude-standard |
	tar -cC "$2" --null --ignore-failed-read -T - | tar -xoC "$1"
	cd "$1"; git add -A; GIT_COMMITTER_DATE="@$3 +0000" git -c user.name=test -c user.email=test@localhost commit -qm test`, checkout, commitTime)

var dist = made("dist", `repository/scripts/release "$1"`)

// released returns the one file of the release that matches a pattern, or with none its folder.
func released(t *testing.T, pattern string) string {
	t.Helper()
	repository(t)
	found, _ := filepath.Glob(filepath.Join(dist(t), pattern))
	if len(found) != 1 {
		t.Fatalf("of %s, the release has %v", pattern, found)
	}
	return found[0]
}

// newcomer is an unprivileged user with no kern on PATH until it is installed.
func newcomer(t *testing.T, tools ...string) *kerntest.Login {
	t.Helper()
	l := kerntest.As(t, kerntest.User)
	l.StopBoxesAtEnd()
	l.Env = append(l.Env, "PATH="+strings.Join(append(tools, l.Path(".local/bin"), "/usr/bin", "/bin"), ":"))
	return l
}

func serve(t *testing.T, dir string) (url string) {
	server := httptest.NewServer(http.FileServerFS(os.DirFS(dir)))
	t.Cleanup(server.Close)
	return server.URL
}

// firstBox prints "boxed 1" only from inside a box.
const firstBox = `kern box boxed --image host -- sh -c 'echo $(cat /proc/sys/kernel/hostname) $$'`
