// Package argfile writes what kern box --args reads. Any user of the host can read a command line, and few a descriptor.
package argfile

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// New returns a file in memory with the arguments, each ended by a NUL. One child can read it.
func New(args []string) (*os.File, error) {
	var content []byte
	for _, arg := range args {
		if strings.Contains(arg, "\x00") { // what follows would be another argument
			return nil, errors.New("a value has a NUL byte, which no program can be given; remove it")
		}
		content = append(append(content, arg...), 0)
	}
	fd, err := unix.MemfdCreate("kern-args", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "arguments")
	if _, err := file.WriteAt(content, 0); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
