package cgroup

import (
	"io/fs"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// These go around package os, which would hand each of the files to its poller.

func read(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var content [4096]byte // the kernel gives a page at a time, and no value of kern's is longer
	n, err := unix.Read(fd, content[:])
	if err != nil {
		return "", &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return strings.TrimSpace(string(content[:n])), nil
}

func write(path, value string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value+"\n"))
		unix.Close(fd)
	}
	if err != nil {
		return &fs.PathError{Op: "write " + strconv.Quote(value) + " to", Path: path, Err: err}
	}
	return nil
}

// sum adds up the numbers that follow key, as "key N" or "key=N", in a file.
func sum(path, key string) (total int64) {
	content, _ := read(path)
	words := strings.Fields(strings.ReplaceAll(content, "=", " "))
	for i := 1; i < len(words); i++ {
		if words[i-1] == key {
			n, _ := strconv.ParseInt(words[i], 10, 64)
			total += n
		}
	}
	return total
}
