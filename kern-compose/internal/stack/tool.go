package stack

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/sibling"
)

// toolSlots bounds the programs that run at once, other than those that mostly wait.
var toolSlots = make(chan struct{}, 16)

// memoryFile takes no room on the disk and, unlike a pipe, needs nobody at its other end.
func memoryFile(content string) (*os.File, error) {
	fd, err := unix.MemfdCreate("kern-compose", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "memfd")
	_, err = file.WriteAt([]byte(content), 0)
	return file, err
}

// argsFile is for kern box --args, since a command line is public.
func argsFile(args []string) (*os.File, error) {
	return memoryFile(strings.Join(args, "\x00") + "\x00")
}

// run runs a sibling that changes the stack, and puts subject before what that says. The sibling shares the
// stack's lock and is not ended with this program, so the next command never finds it half done.
func (s *Stack) run(subject, program string, args []string, files ...*os.File) error {
	path, err := sibling.Find(program)
	if err != nil {
		return err
	}
	said, err := memoryFile("")
	if err != nil {
		return err
	}
	defer said.Close()
	cmd := exec.Command(path, args...)
	cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = said, append(files, s.lock), &syscall.SysProcAttr{Setpgid: true}
	err = cmd.Run()
	text, _ := io.ReadAll(io.NewSectionReader(said, 0, 1<<20)) // from memory
	return relay(subject, program, string(text), err)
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
