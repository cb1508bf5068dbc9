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
		line, err := readLine()
		if err != nil {
			return "", fmt.Errorf("reading the user name: %w", err)
		}
		*username = strings.TrimSpace(line)
	}
	return askPassword()
}

// readLine relies on a terminal to give one line to a read, of which none is longer.
func readLine() (string, error) {
	line := make([]byte, 4096)
	n, err := os.Stdin.Read(line)
	return strings.TrimRight(string(line[:n]), "\r\n"), err
}

// askPassword does not use term.ReadPassword, which could turn the echo off again just after a Ctrl-C.
func askPassword() (string, error) {
	before, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS)
	if err != nil {
		return "", err
	}
	restore := func() {
		unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, before)
		fmt.Fprintln(os.Stderr)
	}
	// Dying of Ctrl-C would leave the terminal without its echo.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT)
	defer signal.Stop(signals)
	// Before the prompt, so that nothing typed in answer to it shows.
	hidden := *before
	hidden.Lflag, hidden.Iflag = hidden.Lflag&^unix.ECHO|unix.ICANON|unix.ISIG, hidden.Iflag|unix.ICRNL
	if err := unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, &hidden); err != nil {
		return "", err
	}
	defer restore()
	go func() {
		received := <-signals
		restore()
		os.Exit(cli.ExitSignalBase + int(received.(unix.Signal)))
	}()
	fmt.Fprint(os.Stderr, "Password: ")
	password, err := readLine()
	if err != nil {
		return "", fmt.Errorf("reading the password: %w", err)
	}
	return password, nil
}
