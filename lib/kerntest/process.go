package kerntest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// A Process is a command that runs while the test goes on.
type Process struct {
	*exec.Cmd
	Terminal *os.File // the keyboard and screen, if it has them

	t              testing.TB
	stdout, stderr lockedBuffer
	drained        sync.WaitGroup
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// Start starts cmd. It is killed when the test ends.
func (l *Login) Start(cmd *exec.Cmd) *Process {
	l.t.Helper()
	p := &Process{Cmd: cmd, t: l.t}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	Must(l.t, cmd.Start())
	return p
}

// StartOnTerminal starts cmd with a controlling terminal of this size on all three streams.
func (l *Login) StartOnTerminal(cmd *exec.Cmd, rows, columns uint16) *Process {
	l.t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	Must(l.t, err)
	l.t.Cleanup(func() { master.Close() })
	Must(l.t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	Must(l.t, err)
	slave, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	Must(l.t, err)
	defer slave.Close()
	l.own(slave.Name())

	p := &Process{Cmd: cmd, Terminal: master, t: l.t}
	p.Resize(rows, columns)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = slave, slave, slave, true
	Must(l.t, cmd.Start())
	p.drained.Go(func() { master.WriteTo(&p.stdout) })
	return p
}

// Resize changes the size of the terminal.
func (p *Process) Resize(rows, columns uint16) {
	p.t.Helper()
	Must(p.t, unix.IoctlSetWinsize(int(p.Terminal.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
}

// Type sends keys to the terminal.
func (p *Process) Type(keys string) *Process {
	p.t.Helper()
	_, err := p.Terminal.WriteString(keys)
	Must(p.t, err)
	return p
}

// Await waits until text has appeared on stdout.
func (p *Process) Await(text string) *Process {
	p.t.Helper()
	defer func() {
		if p.t.Failed() {
			p.t.Logf("%s\nstdout:\n%.4000s\nstderr:\n%.4000s", p.Cmd, &p.stdout, &p.stderr)
		}
	}()
	Eventually(p.t, "it prints "+strconv.Quote(text), func() bool { return strings.Contains(p.stdout.String(), text) })
	return p
}

// Signal signals the process.
func (p *Process) Signal(signal syscall.Signal) *Process {
	p.t.Helper()
	Must(p.t, p.Process.Signal(signal))
	return p
}

// Finish waits for the process. A terminal's carriage returns are left out of the result.
func (p *Process) Finish() Result {
	_ = p.Wait() // the result has the exit code
	p.drained.Wait()
	stdout := p.stdout.String()
	if p.Terminal != nil {
		stdout = strings.ReplaceAll(stdout, "\r", "")
	}
	return Result{stdout, p.stderr.String(), p.ProcessState.ExitCode(), strings.Join(p.Args, " "), p.t}
}

// Children lists a process's children.
func Children(pid int) (pids []int) {
	files, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/task/*/children")
	for _, file := range files {
		content, _ := os.ReadFile(file)
		for field := range strings.FieldsSeq(string(content)) {
			child, _ := strconv.Atoi(field)
			pids = append(pids, child)
		}
	}
	return pids
}

// Descendants lists every process below one, parents first.
func Descendants(pid int) (pids []int) {
	for _, child := range Children(pid) {
		pids = append(append(pids, child), Descendants(child)...)
	}
	return pids
}

// AwaitEnd waits until none of the processes runs.
func AwaitEnd(t testing.TB, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		Eventually(t, "process "+strconv.Itoa(pid)+" ends", func() bool {
			status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
			return err != nil || bytes.Contains(status, []byte("(zombie)"))
		})
	}
}
