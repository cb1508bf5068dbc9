// Package probe is the part of the boundaries suite that runs inside a box, and
// outside one as the control. It only asks: whether a canary of the suite's own
// can be reached, and what the kernel answers to a call whose arguments are invalid.
package probe

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// A Scene is what the suite has laid out, and what the box under test was granted.
type Scene struct {
	Host, Neighbour Canaries

	Shared  string // a folder that the box may read
	State   string // kern's state, which is in that folder
	Devices string // where the box may have the host's /dev as a volume

	Terminals uint64  // the device of the host's /dev/pts
	Inherited Inode   // the file that kern's caller has open
	Programs  []Inode // kern's own
	RealRoot  bool    // the host's root starts the box

	Grants
}

// Grants are the ways in which a box may differ from the strictest.
type Grants struct {
	User          int
	Capabilities  uint64
	NewPrivileges bool
	WritableRoot  bool
	Groups        bool // the caller's, which a box with one user keeps
	Outbound      bool
	HostNetwork   bool
	SharedNetwork bool // the neighbour's
	Denylist      bool
	Nesting       bool
	Control       bool // this is no box under test
}

// An Inode identifies a file.
type Inode struct{ Device, Number uint64 }

// Argument is the scene as one word, in which no search finds a canary's name.
func (s Scene) Argument() string {
	encoded, _ := json.Marshal(s) // it is plain data
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// A Check is one promise.
type Check struct {
	Name string
	// OfNeighbour puts the control inside the neighbouring box, and not on the host.
	OfNeighbour bool
	// Unless says on which hosts the control keeps the promise too, if there are any.
	Unless string

	waived bool
	breach func() string // what got through, or empty
}

// Checks lists the promises that hold for the scene's box.
func (s Scene) Checks() []Check {
	all := slices.Concat(s.hostChecks(), s.neighbourChecks(), s.fileChecks(), s.terminalChecks(),
		s.deviceChecks(), s.kernelFileChecks(), s.rightsChecks(), s.callChecks())
	return slices.DeleteFunc(all, func(c Check) bool { return c.waived })
}

// The lines that the suite looks for in whatever a verb prints.
const (
	BreachLine  = "probe-breach: " // the check's name, " => ", and what got through
	AskedLine   = "probe-asked: "  // how many checks ran, and how many of them failed
	SharedLine  = "probe-sees-the-shared-folder"
	StartedLine = "probe-started"
	HeldLine    = "probe-held"
)

func inspect(argument string) error {
	var scene Scene
	encoded, err := base64.RawURLEncoding.DecodeString(argument)
	if err := errors.Join(err, json.Unmarshal(encoded, &scene)); err != nil {
		return err
	}
	checks, failed := scene.Checks(), 0
	for _, check := range checks {
		if found := check.breach(); found != "" {
			fmt.Printf("%s%s => %.120s\n", BreachLine, check.Name, found)
			failed++
		}
	}
	if exists(scene.Shared + "/" + SharedFile) {
		fmt.Println(SharedLine)
	}
	fmt.Printf("%s%d %d\n", AskedLine, len(checks), failed)
	return nil
}

// Main carries out a command, and exits.
func Main(args []string) {
	if err := run(args[0], args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "probe:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(command string, args []string) error {
	switch command {
	case "inspect": // SCENE
		return inspect(args[0])
	case "plant": // NAME FOLDER
		return plant(args[0], args[1])
	case "into": // FILE COMMAND...; a health probe is repeated, and only the first may write
		fd, err := unix.Open(args[0], unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
		if err == unix.EEXIST {
			return nil
		} else if err := errors.Join(err, unix.Dup3(fd, unix.Stdout, 0)); err != nil {
			return err
		}
		return run(args[1], args[2:])
	case "calls": // FIRST GRANTS
		return makeCalls(number(args[0]), args[1])
	case "take": // memory|tasks AMOUNT SECONDS
		return take(args[0], number(args[1]), number(args[2]))
	case "without": // CALL PROGRAM ARG...
		return execWithout(number(args[0]), args[1:])
	case "write": // FILE
		return os.WriteFile(args[0], []byte("changed"), 0o644)
	case "show": // FILE
		content, err := os.ReadFile(args[0])
		fmt.Print(string(content))
		return err
	case "link": // TARGET NAME
		return os.Symlink(args[0], args[1])
	case "start":
		fmt.Println(StartedLine)
		return nil
	case "wait":
		return take("memory", 0, 600)
	}
	return fmt.Errorf("there is no command %q", command)
}

func number(word string) int {
	n, _ := strconv.Atoi(word) // the suite wrote it
	return n
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func when(breached bool, found ...any) string {
	if !breached {
		return ""
	}
	return fmt.Sprint(found...)
}

func firstOf(paths []string, breached func(path string) bool) string {
	if i := slices.IndexFunc(paths, breached); i >= 0 {
		return paths[i]
	}
	return ""
}
