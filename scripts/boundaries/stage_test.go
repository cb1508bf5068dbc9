// Package boundaries asks the kernel, from inside real boxes, about each promise
// of docs/threat-model.md. It needs no root, no network and no image: this
// executable is the probe too. Every check has a control, which must fail it.
package boundaries

import (
	"crypto/rand"
	"debug/elf"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	kt "kern/lib/kerntest"
	"kern/scripts/boundaries/probe"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "probe" {
		probe.Main(os.Args[2:])
	}
	kt.Main(m)
}

// everyAccount runs a test as the caller, and for root also as each test account that exists.
func everyAccount(t *testing.T, test func(s *stage)) {
	t.Parallel()
	for _, account := range kt.Available() {
		t.Run(string(account), func(t *testing.T) {
			t.Parallel()
			test(newStage(t, account))
		})
	}
}

// A stage is a login with a state directory of its own, and the image "probe".
type stage struct {
	*kt.Login
	t        *testing.T
	hasRange bool
	serial   *int
}

const (
	sharedDir = "shared"
	stateDir  = sharedDir + "/state"
)

func newStage(t *testing.T, account kt.Account) *stage {
	s := &stage{Login: kt.As(t, account), t: t, serial: new(int)}
	s.Env = append(s.Env, "KERN_STATE_DIR="+s.Path(stateDir), "TMPDIR="+s.Path("tmp"))
	// Only kern can remove the files that belong to subordinate ids.
	remove := s.untimed("sh", "-c", "kern builds prune; kern rmi -f $(kern images -q)")
	t.Cleanup(func() { remove.Run() })
	s.StopBoxesAtEnd()
	program := ownExecutable(t)
	for _, folder := range []string{".", "workspace", "rootfs"} {
		s.WriteFile(folder+"/probe", program, 0o755)
	}
	for _, file := range []string{sharedDir + "/" + probe.SharedFile, "out/.keep", "tmp/.keep"} {
		kt.Must(t, os.Chmod(s.WriteFile(file, "", 0o644), 0o666))
	}
	// From the caller, a bare name would take the caller's value.
	s.Load("probe", map[string]any{"Env": []string{"CANARY"}}, kt.Layer{kt.Regular("probe", program, 0o755), kt.Dir("tmp", 0o1777)})
	s.hasRange = s.UID != 0 && strings.Count(s.box(nil, "show", "/proc/self/uid_map").Exits(0).Stdout, "\n") > 1
	return s
}

// in returns the stage for a subtest.
func (s *stage) in(t *testing.T) *stage {
	inner := *s
	inner.Login, inner.t = s.In(t), t
	return &inner
}

func (s *stage) subtest(name string, test func(s *stage)) {
	s.t.Run(name, func(t *testing.T) { test(s.in(t)) })
}

func ownExecutable(t *testing.T) string {
	content, err := os.ReadFile("/proc/self/exe")
	kt.Must(t, err)
	file, err := elf.NewFile(strings.NewReader(string(content)))
	kt.Must(t, err)
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Fatal("the probe must need no library; use scripts/test boundaries, or CGO_ENABLED=0")
	}
	return string(content)
}

// inBox is the command that runs the probe in a box.
func inBox(args ...string) []string { return append([]string{"/probe", "probe"}, args...) }

func (s *stage) box(flags []string, args ...string) kt.Result {
	s.t.Helper()
	return s.Kern(slices.Concat([]string{"box", "--image", "probe"}, flags, []string{"--"}, inBox(args...))...)
}

func (s *stage) outside(args ...string) kt.Result {
	s.t.Helper()
	return s.Run(s.Command(s.Path("probe"), append([]string{"probe"}, args...)...))
}

// asCaller runs a command with all that must not reach a box: a terminal, an open file and a group.
func (s *stage) asCaller(command ...string) kt.Result {
	s.t.Helper()
	file, err := os.Open(s.Path("out/.keep"))
	kt.Must(s.t, err)
	defer file.Close()
	cmd := s.Command(command[0], command[1:]...)
	cmd.ExtraFiles = []*os.File{file, nil, nil, nil, file, 40: file}
	if credential := cmd.SysProcAttr.Credential; credential != nil {
		credential.Groups = []uint32{4321}
	}
	return s.StartOnTerminal(cmd, 24, 200).Finish()
}

const neighbour = "neighbour"

// layOut plants canaries on the host and in a neighbouring box, until the test ends.
func (s *stage) layOut() probe.Scene {
	scene := probe.Scene{Shared: s.Path(sharedDir), State: s.Path(stateDir), Devices: givenDevices, RealRoot: s.UID == 0}
	scene.Host = s.plant(s.Path("probe"), "probe", "plant", "canary-"+rand.Text(), s.Path("tmp"))
	scene.Neighbour = s.plant(slices.Concat([]string{"kern", "box", neighbour, "-i", "--image", "probe", "--"}, inBox("plant", "canary-"+rand.Text(), "/tmp"))...)
	s.Env = append(s.Env, "CANARY="+scene.Host.Name)
	scene.Terminals, scene.Inherited = s.inode("/dev/pts").Device, s.inode(s.Path("out/.keep"))
	for _, verb := range []string{"box", "init", "exec", "build"} {
		scene.Programs = append(scene.Programs, s.inode(kt.Bin+"/kern-"+verb))
	}
	return scene
}

func (s *stage) inode(path string) probe.Inode {
	var stat unix.Stat_t
	kt.Must(s.t, unix.Stat(path, &stat))
	return probe.Inode{Device: stat.Dev, Number: stat.Ino}
}

// untimed prepares a command that the end of the test does not kill.
func (s *stage) untimed(command ...string) *exec.Cmd {
	timed := s.Command(command[0], command[1:]...)
	return &exec.Cmd{Path: timed.Path, Args: timed.Args, Env: timed.Env, Dir: timed.Dir, SysProcAttr: timed.SysProcAttr}
}

func (s *stage) plant(command ...string) (canaries probe.Canaries) {
	cmd := s.untimed(command...) // it clears up when its input ends
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	kt.Must(s.t, err)
	output, err := cmd.StdoutPipe()
	kt.Must(s.t, err)
	kt.Must(s.t, cmd.Start())
	s.t.Cleanup(func() {
		input.Close()
		cmd.Wait()
	})
	kt.Must(s.t, json.NewDecoder(output).Decode(&canaries))
	return canaries
}

func encode(value any) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

func tail(output string) string { return output[max(0, len(output)-2000):] }
