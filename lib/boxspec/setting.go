package boxspec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Ulimit is one resource limit.
type Ulimit struct {
	Name string `json:"name"`
	Soft uint64 `json:"soft"`
	Hard uint64 `json:"hard"`
}

// ulimitNames is in the order of the kernel's numbers.
var ulimitNames = []string{
	"cpu", "fsize", "data", "stack", "core", "rss", "nproc", "nofile", "memlock", "as",
	"locks", "sigpending", "msgqueue", "nice", "rtprio", "rttime",
}

// Resource is the kernel's number for the limit.
func (u Ulimit) Resource() int { return slices.Index(ulimitNames, u.Name) }

// ParseUlimit parses NAME=SOFT[:HARD].
func ParseUlimit(text string) (Ulimit, error) {
	name, values, _ := strings.Cut(text, "=")
	soft, hard, hasHard := strings.Cut(values, ":")
	if !hasHard {
		hard = soft
	}
	limit := Ulimit{Name: name}
	var softErr, hardErr error
	limit.Soft, softErr = parseLimit(soft)
	limit.Hard, hardErr = parseLimit(hard)
	switch {
	case limit.Resource() < 0:
		return limit, fmt.Errorf("--ulimit %s: no limit is called %q; use one of %s", text, name, strings.Join(ulimitNames, ", "))
	case softErr != nil || hardErr != nil:
		return limit, fmt.Errorf("--ulimit %s: write NAME=SOFT[:HARD] with whole numbers, or -1 for no limit", text)
	case limit.Soft > limit.Hard:
		return limit, fmt.Errorf("--ulimit %s: the soft limit is above the hard one", text)
	}
	return limit, nil
}

func parseLimit(text string) (uint64, error) {
	if text == "-1" || text == "unlimited" {
		return unix.RLIM_INFINITY, nil
	}
	return strconv.ParseUint(text, 10, 64)
}

// A Sysctl is a kernel setting of one of the box's own namespaces.
type Sysctl struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

var ipcSysctls = []string{
	"kernel.msgmax", "kernel.msgmnb", "kernel.msgmni", "kernel.sem",
	"kernel.shmall", "kernel.shmmax", "kernel.shmmni", "kernel.shm_rmid_forced",
}

// ParseSysctl parses NAME=VALUE, and refuses a setting that would reach the host.
func ParseSysctl(text string, hostNet bool) (Sysctl, error) {
	name, value, _ := strings.Cut(text, "=")
	network := strings.HasPrefix(name, "net.")
	switch {
	case value == "" || strings.Contains(name, "/") || slices.Contains(strings.Split(name, "."), ""):
		return Sysctl{}, fmt.Errorf("--sysctl %s: write NAME=VALUE, such as net.core.somaxconn=1024", text)
	case network && hostNet:
		return Sysctl{}, fmt.Errorf("--sysctl %s: with --net host this would change the host; drop one of the two", name)
	case !network && !strings.HasPrefix(name, "fs.mqueue.") && !slices.Contains(ipcSysctls, name):
		return Sysctl{}, fmt.Errorf("--sysctl %s: this setting is the host's; a box has net.*, fs.mqueue.* and %s", name, strings.Join(ipcSysctls, ", "))
	}
	return Sysctl{name, value}, nil
}
