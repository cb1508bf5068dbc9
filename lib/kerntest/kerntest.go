// Package kerntest runs kern's executables as the accounts that tests need.
package kerntest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// An Account is a login that scripts/test creates.
type Account string

// The three kinds of caller that kern treats differently.
const (
	User    Account = "kerntest"         // unprivileged, with subordinate ids
	NoRange Account = "kerntest-norange" // unprivileged, without
	Root    Account = "root"
)

// Caller is whoever runs the tests.
const Caller Account = "caller"

// commandTimeout turns a hang into a failure.
const commandTimeout = 1 * time.Minute

// Bin is the folder of the executables under test.
var Bin = os.Getenv("KERN_TEST_BIN")

// Main runs a package's tests. It builds the executables unless KERN_TEST_BIN holds them.
func Main(m *testing.M) {
	if Bin != "" {
		os.Exit(m.Run())
	}
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "building kern:", err)
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (code int, err error) {
	if Bin, err = os.MkdirTemp("", "kern-bin-"); err != nil {
		return 1, err
	}
	defer os.RemoveAll(Bin)
	build := exec.Command(script("build"), Bin)
	build.Stderr = os.Stderr
	if err := errors.Join(os.Chmod(Bin, 0o755), build.Run()); err != nil {
		return 1, err
	}
	return m.Run(), nil
}

// packageDir is where go test starts a test.
var packageDir, _ = os.Getwd()

// script is the path of one of the project's scripts.
func script(name string) string {
	for dir := packageDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir + "/go.work"); err == nil || len(dir) <= 1 {
			return filepath.Join(dir, "scripts", name)
		}
	}
}

// A Login is an account with a fresh home folder, and so an empty state directory.
type Login struct {
	Home     string // also the working folder
	UID, GID int
	Env      []string

	t testing.TB
}

// Available lists the accounts that the caller can log in as: its own and, for root, those of the others that exist.
func Available() []Account {
	if os.Geteuid() != 0 {
		return []Account{Caller}
	}
	return slices.DeleteFunc([]Account{User, NoRange, Root}, func(account Account) bool {
		_, err := user.Lookup(string(account))
		return err != nil
	})
}

// As logs in as account. Unless that is Caller, only root can do so, which scripts/test sees to.
func As(t testing.TB, account Account) *Login {
	t.Helper()
	found, err := user.Lookup(string(account))
	if account == Caller {
		found = &user.User{Uid: strconv.Itoa(os.Getuid()), Gid: strconv.Itoa(os.Getgid()), Username: os.Getenv("USER")}
	} else if err != nil || os.Geteuid() != 0 {
		t.Fatalf("this test runs kern as %s, which takes root and that account; use scripts/test", account)
	}
	l := &Login{t: t}
	l.UID, _ = strconv.Atoi(found.Uid)
	l.GID, _ = strconv.Atoi(found.Gid)
	// /tmp is often in memory, and boxes keep their files on disk.
	if l.Home, err = os.MkdirTemp("/var/tmp", "kerntest-"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// The last box may still be clearing up after itself.
		Eventually(t, "the home folder is removed", func() bool { return removeAll(l.Home) == nil })
	})
	l.own(l.Home)
	l.Env = []string{"HOME=" + l.Home, "USER=" + found.Username, "PATH=" + Bin + ":/usr/local/bin:/usr/bin:/bin"}
	// A name that defaults to Docker Hub must not leave the machine. No proxy is used for loopback.
	l.Env = append(l.Env, "HTTPS_PROXY=http://127.0.0.1:1")
	if account == Caller { // whose helpers and cgroups may be anywhere
		l.Env = append(l.Env, "PATH="+Bin+":"+os.Getenv("PATH"), "XDG_RUNTIME_DIR="+os.Getenv("XDG_RUNTIME_DIR"))
	}
	return l
}

// removeAll also removes folders that are closed to their owner, as overlayfs leaves them.
func removeAll(folder string) error {
	if os.RemoveAll(folder) == nil {
		return nil
	}
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // failing, so does the removal
		}
		return nil
	})
	return os.RemoveAll(folder)
}

// In returns the same login for a subtest, with an environment of its own.
func (l *Login) In(t testing.TB) *Login {
	return &Login{Home: l.Home, UID: l.UID, GID: l.GID, Env: slices.Clone(l.Env), t: t}
}

// Path is the path of a file in the home folder.
func (l *Login) Path(name string) string { return filepath.Join(l.Home, name) }

// State is the path of a file in the state directory.
func (l *Login) State(name string) string { return filepath.Join(l.Home, ".local/share/kern", name) }

// WriteFile creates a file in the home folder, with its parents, and returns its path.
func (l *Login) WriteFile(name, content string, mode os.FileMode) string {
	l.t.Helper()
	path := l.Path(name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode)); err != nil {
		l.t.Fatal(err)
	}
	for owned := path; owned != l.Home; owned = filepath.Dir(owned) {
		l.own(owned)
	}
	return path
}

func (l *Login) own(path string) {
	l.t.Helper()
	if err := os.Lchown(path, l.UID, l.GID); err != nil {
		l.t.Fatal(err)
	}
}

// Command prepares a program, kern's own or any other, to run in a session of its own.
func (l *Login) Command(name string, args ...string) *exec.Cmd {
	if own, err := exec.LookPath(filepath.Join(Bin, name)); err == nil {
		name = own
	}
	ctx, cancel := context.WithTimeout(l.t.Context(), commandTimeout)
	l.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = l.Home, l.Env, 10*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(l.UID), Gid: uint32(l.GID)}
	}
	return cmd
}

// Kern runs kern with args.
func (l *Login) Kern(args ...string) Result {
	l.t.Helper()
	return l.Run(l.Command("kern", args...))
}

// Shell runs a script with bash, which stops at the first failure. The args are its $1 and on.
func (l *Login) Shell(script string, args ...string) Result {
	l.t.Helper()
	return l.Run(l.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...))
}

// Run runs cmd to its end.
func (l *Login) Run(cmd *exec.Cmd) Result {
	l.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		l.t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), strings.Join(cmd.Args, " "), l.t}
}

// Eventually fails the test unless condition comes true soon.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
