package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func TestMain(m *testing.M) { kerntest.Main(m) }

// A login has the busybox image.
type login struct {
	*kerntest.Login
	t *testing.T
}

func as(t *testing.T, account kerntest.Account) login {
	t.Helper()
	l := withoutImages(t, account)
	l.Load("busybox", map[string]any{"Cmd": []string{"sh"}}, kerntest.Busybox(t))
	return l
}

func withoutImages(t *testing.T, account kerntest.Account) login {
	t.Helper()
	l := login{kerntest.As(t, account), t}
	l.StopBoxesAtEnd()
	return l
}

func user(t *testing.T) login {
	t.Helper()
	t.Parallel()
	return as(t, kerntest.User)
}

func everyAccount(t *testing.T, test func(t *testing.T, l login)) {
	t.Parallel()
	for _, account := range []kerntest.Account{kerntest.User, kerntest.NoRange, kerntest.Root} {
		t.Run(string(account), func(t *testing.T) { test(t, as(t, account)) })
	}
}

func (l login) boxCommand(args ...string) *exec.Cmd {
	return l.Command("kern", slices.Concat([]string{"box", "--image", "busybox"}, args)...)
}

// box runs a box of the busybox image, unless args name another.
func (l login) box(args ...string) kerntest.Result {
	l.t.Helper()
	return l.Run(l.boxCommand(args...))
}

// sh runs a script in such a box.
func (l login) sh(script string, flags ...string) kerntest.Result {
	l.t.Helper()
	return l.box(shell(script, flags...)...)
}

func shell(script string, flags ...string) []string {
	return append(flags, "--", "sh", "-c", script)
}

// withProbe builds testdata/probe and returns the flags that put it at /probe.
func (l login) withProbe(buildEnv ...string) []string {
	l.t.Helper()
	return []string{"-v", l.probe(buildEnv...) + ":/probe:ro"}
}

func (l login) probe(buildEnv ...string) (path string) {
	l.t.Helper()
	if built := os.Getenv("KERN_TEST_PROBE"); built != "" { // a guest has no compiler
		l.Shell(`cp "$1" probe`, strings.Join(append([]string{built}, buildEnv...), "-")).Exits(0)
		return l.Path("probe")
	}
	build := exec.Command("go", "build", "-o", l.Path("probe"), "./testdata/probe")
	build.Env = slices.Concat(os.Environ(), []string{"CGO_ENABLED=0"}, buildEnv)
	if output, err := build.CombinedOutput(); err != nil {
		l.t.Fatalf("building the probe: %v\n%s", err, output)
	}
	return l.Path("probe")
}

// rootfs makes the folder ./root, with busybox in it.
func (l login) rootfs(name string) string {
	l.t.Helper()
	l.Shell(`mkdir -p "$1/bin"; cp /bin/busybox "$1/bin"; for a in $(busybox --list | grep -vx busybox); do ln -s busybox "$1/bin/$a"; done`, name).Exits(0)
	return l.Path(name)
}

// withStatus gives cmd a descriptor 3, and returns what reads the record from it.
func (l login) withStatus(cmd *exec.Cmd) func() statusRecord {
	l.t.Helper()
	file, err := os.CreateTemp(l.t.TempDir(), "")
	if err != nil {
		l.t.Fatal(err)
	}
	cmd.ExtraFiles = []*os.File{file}
	cmd.Args = slices.Insert(cmd.Args, 2, "--status-fd", "3")
	return func() (record statusRecord) {
		l.t.Helper()
		file.Close()
		if content := readFile(l.t, file.Name()); json.Unmarshal([]byte(content), &record) != nil {
			l.t.Fatalf("the status is not one JSON record: %q", content)
		}
		return record
	}
}

func (l login) awaitNoScratch() {
	l.t.Helper()
	kerntest.Eventually(l.t, "the writable layers are gone", func() bool {
		entries, err := os.ReadDir(l.State("scratch"))
		return err == nil && len(entries) == 0
	})
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// withHostFiles runs script as the login, after root has run setup in a mount namespace of their own.
func (l login) withHostFiles(setup, script string) kerntest.Result {
	l.t.Helper()
	cmd := l.Command("unshare", "--mount", "sh", "-ec", setup+`; exec setpriv --reuid "$1" --regid "$2" --clear-groups sh -ec "$3"`,
		"sh", strconv.Itoa(l.UID), strconv.Itoa(l.GID), script)
	cmd.SysProcAttr.Credential = nil
	return l.Run(cmd)
}

// detach starts a script in a detached box, and returns the box's id.
func (l login) detach(name, script string, flags ...string) string {
	l.t.Helper()
	return strings.TrimSpace(l.sh(script, append(flags, name, "-d")...).Exits(0).Stdout)
}

// serving is a script that runs until it gets TERM, and says when it can.
const serving = "trap 'echo bye; exit 0' TERM; echo ready; while :; do sleep 1000 & wait; done"

// serve starts a detached box that runs script and then serves.
func (l login) serve(name, script string, flags ...string) string {
	l.t.Helper()
	id := l.detach(name, script+"\n"+serving, flags...)
	l.awaitLog(name, "ready")
	return id
}

func (l login) awaitLog(name, text string) {
	l.t.Helper()
	kerntest.Eventually(l.t, name+" logs "+text, func() bool { return strings.Contains(l.Kern("logs", name).Stdout, text) })
}

func (l login) inspect(name, template string) string {
	l.t.Helper()
	return strings.TrimSpace(l.Kern("inspect", "-f", template, name).Exits(0).Stdout)
}

func (l login) awaitInspect(name, template, want string) {
	l.t.Helper()
	kerntest.Eventually(l.t, name+"'s "+template+" is "+want, func() bool { return l.inspect(name, template) == want })
}

func (l login) exec(name, script string, flags ...string) kerntest.Result {
	l.t.Helper()
	return l.Kern(shell(script, append([]string{"exec", name}, flags...)...)...)
}

// processes returns the supervisor, the keeper and the workload of a running box.
func (l login) processes(name string) (supervisor, keeper, workload int) {
	l.t.Helper()
	parent := func(pid int) (parent int) {
		_, rest, _ := strings.Cut(readFile(l.t, fmt.Sprint("/proc/", pid, "/status")), "PPid:")
		fmt.Sscan(rest, &parent)
		return parent
	}
	workload, _ = strconv.Atoi(l.inspect(name, "{{.State.Pid}}"))
	return parent(parent(workload)), parent(workload), workload
}
