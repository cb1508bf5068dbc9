// Package sibling finds kern's other executables.
package sibling

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"kern/lib/cli"
)

// Find returns the path of the executable called name: the one beside the
// running executable, or else the one on PATH.
func Find(name string) (string, error) {
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is neither beside this program nor on PATH; install it", name)
	}
	return path, nil
}

// Run runs a sibling, which reports its own progress and errors, and returns its stdout.
func Run(name string, args ...string) ([]byte, error) { return run(os.Stderr, name, args) }

// Try runs a sibling whose failure the caller may get over, and so returns its message instead of showing it.
func Try(name string, args ...string) error {
	var said strings.Builder
	_, err := run(&said, name, args)
	if err != nil && said.Len() > 0 {
		return errors.New(strings.TrimPrefix(strings.TrimSpace(said.String()), "kern: "))
	}
	return err
}

func run(stderr io.Writer, name string, args []string) ([]byte, error) {
	path, err := Find(name)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	cmd.Stderr = stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == cli.ExitFailed {
		return nil, &cli.Exit{Code: cli.ExitFailed}
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return output, nil
}
