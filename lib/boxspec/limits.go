package boxspec

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Limits cap what a box, or a command under kern run, may use. A zero is no cap.
type Limits struct {
	Memory   int64   `json:"memory,omitempty"` // bytes
	Swap     int64   `json:"swap,omitempty"`   // bytes beyond Memory; -1 for any amount
	CPUs     float64 `json:"cpus,omitempty"`
	CPUSet   string  `json:"cpuset,omitempty"`
	Tasks    int64   `json:"tasks,omitempty"`
	IOWeight int     `json:"io_weight,omitempty"`
	Nice     *int    `json:"nice,omitempty"` // nil to keep the caller's

	TasksByDefault bool `json:"tasks_by_default,omitempty"` // nobody asked for that cap
	Required       bool `json:"required,omitempty"`         // a cgroup must hold Memory and Tasks
}

// The limits that apply unless others are given.
var (
	DefaultLimits   = Limits{Tasks: 2048, TasksByDefault: true}
	UntrustedLimits = Limits{Tasks: 512, Memory: 512 << 20}
)

// With returns the limits after changes, which are by the names of LimitFlags.
func (l Limits) With(changes map[string]string) (Limits, error) {
	for _, flag := range LimitFlags {
		if text, given := changes[flag.Name]; given {
			if err := l.Set(flag.Name, text); err != nil {
				return l, fmt.Errorf("--%s %s: %w", flag.Name, text, err)
			}
		}
	}
	if _, given := changes["memory-swap-max"]; given && l.Memory == 0 && l.Swap >= 0 {
		return l, errors.New("--memory-swap-max is swap beyond the memory cap, and there is none; add --memory")
	}
	return l, nil
}

// A LimitFlag is one limit as a flag, and as a key of a profile.
type LimitFlag struct{ Name, Short, Usage string }

// LimitFlags are the names that Set takes.
var LimitFlags = []LimitFlag{
	{"memory", "m", "cap memory at `SIZE`, such as 512m; 0 for no cap"},
	{"memory-swap-max", "", "allow `SIZE` of swap beyond --memory (default 0); -1 for any amount"},
	{"cpus", "", "cap CPU time at `N` cores, such as 1.5; 0 for no cap"},
	{"cpuset-cpus", "", "run only on the CPUs in `LIST`, such as 0-2,5"},
	{"pids-limit", "", "cap processes and threads at `N`; 0 or -1 for no cap"},
	{"io-weight", "", "share disk time by the weight `N`, from 1 to 10000; others have 100"},
	{"nice", "", "run at niceness `N`, from -20 to 19"},
}

// minMemory is Docker's floor; below it even a shell cannot start.
const minMemory = 6 << 20

// maxTasks is the most that the kernel can count.
const maxTasks = 1 << 22

// Set parses the value of the limit with this name. The error does not repeat either.
func (l *Limits) Set(name, text string) (err error) {
	switch name {
	case "memory":
		if l.Memory, err = ParseSize(text); err == nil && l.Memory != 0 && l.Memory < minMemory {
			return errors.New("the least is 6m; a bare number is bytes")
		}
	case "memory-swap-max":
		if l.Swap = -1; text != "-1" {
			l.Swap, err = ParseSize(text)
		}
	case "cpus":
		if l.CPUs, err = strconv.ParseFloat(text, 64); err != nil || l.CPUs != 0 && !(l.CPUs >= 0.01 && l.CPUs <= maxCPU) {
			return errors.New("give a number of cores from 0.01 up, such as 1.5")
		}
	case "cpuset-cpus":
		l.CPUSet = text
		_, err = ParseCPUSet(text)
	case "pids-limit":
		var n int
		n, err = parseWhole(text, -1, maxTasks)
		l.Tasks, l.TasksByDefault = int64(max(n, 0)), false
	case "io-weight":
		l.IOWeight, err = parseWhole(text, 1, 10000)
	case "nice":
		l.Nice = new(int)
		*l.Nice, err = parseWhole(text, -20, 19)
	default:
		return errors.New("there is no such limit")
	}
	return err
}

func parseWhole(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("give a whole number from %d to %d", least, most)
	}
	return n, nil
}

// ParseSize parses bytes as Docker does: 1024, 64k, 256M, 1.5g, 2GiB. Every unit is a power of 1024.
func ParseSize(text string) (int64, error) {
	unit := strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(text[:len(text)-len(unit)], 64)
	unit = strings.TrimSuffix(strings.ToLower(strings.TrimPrefix(unit, " ")), "b")
	power := 0
	if unit != "" {
		power = strings.Index("kmgt", unit[:1]) + 1
	}
	size := number * math.Pow(1024, float64(power))
	if err != nil || unit != "" && (power == 0 || len(unit) > 1 && unit[1:] != "i") || size >= 1<<60 || size > 0 && size < 1 {
		return 0, errors.New("give a size such as 512m or 2g")
	}
	return int64(size), nil
}

// maxCPU is the number of CPUs that a unix.CPUSet holds.
const maxCPU = 1024

// ParseCPUSet parses a list such as 0-2,5. An empty one is no restriction.
func ParseCPUSet(text string) (set unix.CPUSet, err error) {
	if text == "" {
		return set, nil
	}
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			to = from
		}
		first, firstErr := parseWhole(from, 0, maxCPU-1)
		last, lastErr := parseWhole(to, first, maxCPU-1)
		if firstErr != nil || lastErr != nil {
			return set, errors.New("give a list of CPU numbers such as 0-2,5")
		}
		for cpu := first; cpu <= last; cpu++ {
			set.Set(cpu)
		}
	}
	return set, nil
}

// FormatCPUSet writes a set as the kernel does.
func FormatCPUSet(set unix.CPUSet) string {
	var parts []string
	for cpu := 0; cpu < maxCPU; cpu++ {
		if !set.IsSet(cpu) {
			continue
		}
		part := strconv.Itoa(cpu)
		if set.IsSet(cpu + 1) {
			for cpu++; set.IsSet(cpu + 1); {
				cpu++
			}
			part += "-" + strconv.Itoa(cpu)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}

// Profiles is what `kern-config resolve` prints for a list of tokens such as vcpu:heavy.
type Profiles struct {
	Limits  map[string]string `json:"limits"` // by the names of LimitFlags
	Disks   []Disk            `json:"disks"`
	Devices []Device          `json:"devices"`
}

// A Disk is a size-capped scratch disk at /vdisk/NAME.
type Disk struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	Pool string `json:"pool,omitempty"` // the host folder for its image; empty for memory
}

// Target is where the disk is in the box.
func (d Disk) Target() string { return "/vdisk/" + d.Name }

// A Device is a node that a box is granted.
type Device struct {
	Path    string `json:"path"`               // on the host; it may be a link
	BoxPath string `json:"box_path,omitempty"` // empty for the same
	Note    string `json:"note,omitempty"`     // for --plan, where the node grants more than was asked for
}

// Target is where the device is in the box.
func (d Device) Target() string { return cmp.Or(d.BoxPath, d.Path) }
