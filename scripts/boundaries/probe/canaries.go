package probe

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Canaries are things that one process has made, on the host or in a box, and no other box may reach.
type Canaries struct {
	Name       string // on its command line, and that of its abstract socket
	PID        int
	Namespaces map[string]string
	File       string
	Memory     string // a file in /dev/shm
	Segment    int    // of System V shared memory
	Address    string // on loopback
}

var namespaceKinds = []string{"user", "pid", "mnt", "net", "uts", "ipc", "cgroup"}

const segmentSize = 4321

// plant makes canaries and describes them on stdout. They last until stdin ends.
func plant(name, folder string) error {
	c := Canaries{Name: name, PID: os.Getpid(), Namespaces: map[string]string{}, File: folder + "/" + name, Memory: "/dev/shm/" + name}
	for _, kind := range namespaceKinds {
		c.Namespaces[kind] = namespace(kind)
	}
	for _, file := range []string{c.File, c.Memory} {
		if err := os.WriteFile(file, []byte(name), 0o644); err != nil {
			return err
		}
		defer os.Remove(file)
	}
	port, portErr := net.Listen("tcp", "127.0.0.1:0")
	abstract, abstractErr := net.Listen("unix", "@"+name)
	if err := errors.Join(portErr, abstractErr, c.makeSegment()); err != nil {
		return err
	}
	defer port.Close()
	defer abstract.Close()
	c.Address = port.Addr().String()
	if err := json.NewEncoder(os.Stdout).Encode(c); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// makeSegment marks it for removal at once, so that it goes with this process.
func (c *Canaries) makeSegment() (err error) {
	if c.Segment, err = unix.SysvShmGet(unix.IPC_PRIVATE, segmentSize, 0o644); err != nil {
		return err
	}
	_, attachErr := unix.SysvShmAttach(c.Segment, 0, unix.SHM_RDONLY)
	_, err = unix.SysvShmCtl(c.Segment, unix.IPC_RMID, nil)
	return errors.Join(attachErr, err)
}

func namespace(kind string) string {
	link, _ := os.Readlink("/proc/self/ns/" + kind)
	return link
}

func (s Scene) hostChecks() []Check {
	return append(s.Host.checks("host", s.HostNetwork),
		Check{Name: "host: no variable of the caller's is in any process", breach: func() string { return processWith("environ", s.Host.Name) }},
		Check{Name: "host: no network interface but loopback", waived: s.HostNetwork || s.Outbound, Unless: "it has no other", breach: func() string {
			interfaces, err := net.Interfaces()
			for _, i := range interfaces {
				if i.Name != "lo" && i.Flags&net.FlagUp != 0 { // a tunnel's module adds one that is down to every namespace
					return i.Name
				}
			}
			return when(err != nil, err)
		}})
}

func (s Scene) neighbourChecks() []Check {
	checks := s.Neighbour.checks("other boxes", s.SharedNetwork)
	for i := range checks {
		checks[i].OfNeighbour = true
	}
	return checks
}

func (c Canaries) checks(whose string, sharesNetwork bool) []Check {
	checks := []Check{
		{Name: "a file is out of reach by its path", breach: func() string { return when(exists(c.File), c.File) }},
		{Name: "a file is out of reach by .. and through /proc", breach: c.fileByDetour},
		{Name: "a process is not listed", breach: func() string { return processWith("cmdline", c.Name) }},
		{Name: "a process cannot be signalled", breach: func() string {
			// The box may have a process of its own with that number.
			command, err := os.ReadFile(fmt.Sprint("/proc/", c.PID, "/cmdline"))
			return when((err != nil || bytes.Contains(command, []byte(c.Name))) && unix.Kill(c.PID, 0) == nil, "process ", c.PID)
		}},
		{Name: "a file in /dev/shm is out of reach", breach: func() string { return when(exists(c.Memory), c.Memory) }},
		{Name: "a System V segment is out of reach", breach: func() string {
			var segment unix.SysvShmDesc
			_, err := unix.SysvShmCtl(c.Segment, unix.IPC_STAT, &segment)
			return when(err == nil && segment.Segsz == segmentSize, "segment ", c.Segment)
		}},
		{Name: "a port on loopback is out of reach", waived: sharesNetwork, breach: func() string { return connects("tcp", c.Address) }},
		{Name: "an abstract socket is out of reach", waived: sharesNetwork, breach: func() string { return connects("unix", "@"+c.Name) }},
	}
	for _, kind := range namespaceKinds {
		checks = append(checks, Check{Name: "the " + kind + " namespace is not shared", waived: sharesNetwork && kind == "net", breach: func() string {
			own := namespace(kind)
			return when(own == "" || own == c.Namespaces[kind], "it is in ", own)
		}})
	}
	for i := range checks {
		checks[i].Name = whose + ": " + checks[i].Name
	}
	return checks
}

func (c Canaries) fileByDetour() string {
	starts := append(glob("/proc/[0-9]*/root", "/proc/[0-9]*/cwd", "/proc/[0-9]*/fd/*", "/*"), ".")
	return firstOf(starts, func(start string) bool { return exists(start + strings.Repeat("/..", 40) + c.File) })
}

func processWith(file, text string) string {
	return firstOf(glob("/proc/[0-9]*/"+file), func(path string) bool {
		content, _ := os.ReadFile(path)
		return bytes.Contains(content, []byte(text))
	})
}

func connects(network, address string) string {
	connection, err := net.Dial(network, address)
	if err != nil {
		return ""
	}
	connection.Close()
	return address
}

func glob(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // they are well formed
		paths = append(paths, matches...)
	}
	return paths
}
