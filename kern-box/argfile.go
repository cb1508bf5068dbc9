package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// argsFlag is as in bubblewrap. Any user of the host can read a command line, and few a descriptor.
const argsFlag = "args"

// maxArgs is the most that the kernel passes to a program.
const maxArgs = 6 << 20

// readArgs replaces a leading --args N by the arguments that descriptor N holds.
func readArgs(args []string) ([]string, error) {
	if len(args) < 2 || args[0] != "--"+argsFlag {
		return args, nil
	}
	fd, err := strconv.ParseUint(args[1], 10, 31)
	if err != nil || fd < 3 || !isInherited(int(fd)) {
		return nil, fmt.Errorf("--args %s is no open descriptor from 3 up; open one, as with --args 3 3<FILE", args[1])
	}
	file := os.NewFile(uintptr(fd), "--args")
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxArgs+1))
	switch text, ended := strings.CutSuffix(string(content), "\x00"); {
	case err != nil:
		return nil, err
	case len(content) > maxArgs:
		return nil, errors.New("--args: the arguments are over the limit of 6 MiB")
	case !ended:
		return nil, errors.New(`--args: end each argument with a NUL byte, as printf '%s\0' does`)
	default:
		return append(strings.Split(text, "\x00"), args[2:]...), nil
	}
}
