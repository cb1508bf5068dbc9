package main

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"kern/lib/cli"
)

// maxPassword is far above the key files that some registries take as a password.
const maxPassword = 64 << 10

// readPassword drops what an editor or echo puts around a password. Spaces and inner line breaks are part of it.
func readPassword(input *os.File) (string, error) {
	if term.IsTerminal(int(input.Fd())) {
		return askPassword()
	}
	content, err := io.ReadAll(io.LimitReader(input, maxPassword+1))
	if err == nil && len(content) > maxPassword {
		err = fmt.Errorf("stdin holds more than %d KiB, which is no password", maxPassword>>10)
	}
	return strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n"), err
}

// prompt asks on the terminal for the password and, if there is none yet, for the name.
func prompt(username *string) (password string, err error) {
	if *username == "" {
		fmt.Fprint(os.Stderr, "Username: ")
		line := make([]byte, 4096) // a terminal gives one line to a read, and none is longer
		n, err := os.Stdin.Read(line)
		if err != nil {
			return "", fmt.Errorf("reading the user name: %w", err)
		}
		*username = strings.TrimSpace(string(line[:n]))
	}
	return askPassword()
}

func askPassword() (string, error) {
	before, err := term.GetState(unix.Stdin)
	if err != nil {
		return "", err
	}
	// Dying of Ctrl-C would leave the terminal without its echo.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT)
	defer signal.Stop(signals)
	go func() {
		received := <-signals
		term.Restore(unix.Stdin, before)
		fmt.Fprintln(os.Stderr)
		os.Exit(cli.ExitSignalBase + int(received.(unix.Signal)))
	}()
	// Before the prompt, so that nothing typed in answer to it shows.
	if settings, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS); err == nil {
		settings.Lflag &^= unix.ECHO
		unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, settings)
	}
	defer term.Restore(unix.Stdin, before)
	fmt.Fprint(os.Stderr, "Password: ")
	defer fmt.Fprintln(os.Stderr)
	password, err := term.ReadPassword(unix.Stdin)
	if err != nil {
		return "", fmt.Errorf("reading the password: %w", err)
	}
	return string(password), nil
}
