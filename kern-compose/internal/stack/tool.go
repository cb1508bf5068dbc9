package stack

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/sibling"
)

// toolSlots bounds the programs that run at once, other than those that mostly wait.
var toolSlots = make(chan struct{}, 16)

// memoryFile takes no room on the disk and, unlike a pipe, needs nobody at its other end.
func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("kern-compose", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "memfd"), nil
}

// A tool is a sibling that changes the stack. It shares the stack's lock and is not ended with this
// program, so the next command never finds it half done.
type tool struct {
	*exec.Cmd
	said *os.File
}

func (s *Stack) newTool(program string, args []string, files ...*os.File) (t tool, err error) {
	path, err := sibling.Find(program)
	if err != nil {
		return t, err
	}
	t.Cmd = exec.Command(path, args...)
	t.said, err = memoryFile()
	t.Stderr, t.ExtraFiles, t.SysProcAttr = t.said, append(files, s.lock), &syscall.SysProcAttr{Setpgid: true}
	return t, err
}

// conclude puts subject before what the tool has said.
func (t tool) conclude(subject string, failure error) error {
	defer t.said.Close()
	text, _ := io.ReadAll(io.NewSectionReader(t.said, 0, 1<<20)) // from memory
	return relay(subject, filepath.Base(t.Path), string(text), failure)
}

func (s *Stack) run(subject, program string, args []string, files ...*os.File) error {
	t, err := s.newTool(program, args, files...)
	if err != nil {
		return err
	}
	return t.conclude(subject, t.Run())
}

// discard removes stopped boxes. kern rm names each once it is gone from the store, and nobody need wait while it deletes their files.
func (s *Stack) discard(members []Member) error {
	t, err := s.newTool("kern-rm", append([]string{"--force"}, ids(members)...))
	if err != nil {
		return err
	}
	output, err := t.StdoutPipe()
	if err == nil {
		err = t.Start()
	}
	if err == nil {
		if _, short := io.CopyN(io.Discard, output, int64(len(members)*(boxspec.IDLength+1))); short != nil {
			err = t.Wait()
		}
	}
	return t.conclude("stack "+s.Name, err)
}

// relay repeats a sibling's messages, of which the last is its error if it has failed.
func relay(subject, program, said string, failure error) error {
	var messages []error
	for message := range strings.SplitSeq(strings.TrimSuffix("\n"+said, "\n"), "\nkern: ") {
		first, hint, hinted := strings.Cut(strings.TrimPrefix(message, "\n"), "\n")
		if err := errors.New(subject + ": " + first); hinted {
			messages = append(messages, &cli.Hinted{Err: err, Hint: hint})
		} else if first != "" {
			messages = append(messages, err)
		}
	}
	if exit, _ := errors.AsType[*exec.ExitError](failure); failure != nil && (exit == nil || !exit.Exited() || len(messages) == 0) {
		messages = append(messages, fmt.Errorf("%s: %s: %w", subject, program, failure))
	}
	last := allOf(messages)
	if failure == nil {
		cli.Report(last)
		return nil
	}
	return last
}

// Become replaces this program by a sibling.
func Become(program string, args ...string) error {
	path, err := sibling.Find(program)
	if err != nil {
		return err
	}
	return os.NewSyscallError("exec "+path, syscall.Exec(path, append([]string{path}, args...), os.Environ()))
}
