// Package plan is what kern-stack makes of compose files, and kern-compose runs: boxes, by the flags of kern box.
package plan

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"kern/kern-compose/internal/project"
	"kern/lib/boxnet"
	"kern/lib/boxspec"
	"kern/lib/spelling"
	"kern/lib/state"
)

// A Request is what kern-stack reads.
type Request struct {
	project.Project
	Services []string // none for all
	NoDeps   bool
	Scale    map[string]int
	Once     string // a service that is not to restart, whatever its policy
	Format   string // for Stack.Text: empty, YAML, JSON or Kube
	State    state.Dir
}

// The formats.
const (
	YAML = "yaml"
	JSON = "json"
	Kube = "kube"
)

// A Stack is what kern-stack prints.
type Stack struct {
	Services []*Service // the chosen ones, by name
	Bases    []*Service // the others whose images their builds use, with no boxes
	Declared []string   // every service, chosen or not
	Profiles []string   // that the services declare

	Networks []boxnet.Network  // of its pod, for every service; only those that fix a subnet have one
	Volumes  []Volume          // of every service
	Contents map[string]string // of the secrets and configs that have no file, by the path that they are to get

	ShellVariables []string // that the files use
	Problems       []Problem
	Text           string
}

// Find returns a chosen service, or nil.
func (s *Stack) Find(name string) *Service {
	if i, found := slices.BinarySearchFunc(s.Services, name, func(s *Service, name string) int { return strings.Compare(s.Name, name) }); found {
		return s.Services[i]
	}
	return nil
}

// A Volume is a named one.
type Volume struct {
	Key, Name      string
	External, Used bool // Used by a chosen service
	Labels         map[string]string
}

// A Service is some boxes that are alike.
type Service struct {
	Name   string
	Boxes  []string // their names
	Hash   string   // of all that shapes them, but for the image's content
	Silent bool     // up --attach leaves out its log

	Image string // empty for a folder
	Pull  string
	Build *Build

	Template
}

// The values of Service.Pull.
const (
	PullMissing = "missing"
	PullAlways  = "always"
	PullNever   = "never"
	PullBuild   = "build"
)

// A Template is what each box of a service is made from.
type Template struct {
	Flags      []string // for every box
	Supervised []string // only for one that stays: restarts, health and streams
	Probe      Probe

	Entrypoint, Command []string // nil for the image's
	Needs               []Need

	Ports       []Port
	Attachments []boxspec.Attachment

	Mounts      []boxspec.Mount // binds and volumes; an anonymous one has no name yet
	Tmpfs       []string        // the paths of those among the flags
	VolumesFrom []VolumesFrom
	Folders     []string // of the host, to create if they are missing
}

// Needed are the names of the services that it depends on.
func (t *Template) Needed() (names []string) {
	for _, need := range t.Needs {
		names = append(names, need.Service)
	}
	return names
}

// Probe says whose health check a service has.
type Probe int

// The probes.
const (
	ImageProbe Probe = iota
	OwnProbe
	NoProbe
)

// A Port is published on the first that is free of Choices host ports, or with none as it stands.
type Port struct {
	boxspec.Port
	Choices int
}

// VolumesFrom gives a box the mounts of another.
type VolumesFrom struct {
	Box      string
	ReadOnly bool
}

// A Build is one run of kern-build.
type Build struct {
	Flags      []string
	Context    string
	Dockerfile string            // for stdin
	Args       map[string]string // which may be secret
	Secrets    map[string]string // by id
	Pullable   bool              // the service names its image, so a registry may have it
	After      []string          // the services whose images it uses
}

// A Need is one entry of depends_on.
type Need struct {
	Service, Condition string
	Restart            bool // when that one is replaced or restarted
	Optional           bool
}

// The conditions.
const (
	Started   = "service_started"
	Healthy   = "service_healthy"
	Completed = "service_completed_successfully"
)

// A Problem is a key that cannot be honoured as it stands.
type Problem struct {
	Kind, Name string // such as "service" and its name
	Key, Text  string
	Level      Level
}

// A Level is how much a problem matters.
type Level int

// The levels.
const (
	Harmless Level = iota // the stack behaves the same without the key
	OnHost                // another host could run it
	Fatal
)

func (p Problem) String() string { return fmt.Sprintf("%s %s: %s: %s", p.Kind, p.Name, p.Key, p.Text) }

// Folder holds a stack's Contents and the names of its anonymous volumes.
func Folder(dir state.Dir, stack string) string { return dir.Path("stacks", stack) }

// BoxName is the name of a service's box with this suffix, which is a number unless the box is a one-off.
func BoxName(stack, service string, suffix any) string {
	return Fit(fmt.Sprint(stack, "-", service, "-", suffix))
}

// Fit makes a name one that a box, a pod or a network can have, and keeps different names apart.
func Fit(name string) string {
	if boxspec.CheckName(name, boxspec.MaxBoxName) == nil {
		return name
	}
	hash := fnv.New32a()
	hash.Write([]byte(name))
	stem := cmp.Or(strings.TrimLeft(name, "_.-"), "x")
	return stem[:min(len(stem), boxspec.MaxBoxName-10)] + "-" + strconv.FormatUint(uint64(hash.Sum32()), 16)
}

// NoSuchService is the error for a name that is not among the known ones.
func NoSuchService(name string, known []string) error {
	if nearest, ok := spelling.Nearest(name, known); ok {
		return fmt.Errorf("the stack has no service %s; did you mean %s?", name, nearest)
	}
	return fmt.Errorf("the stack has no service %.80s; it has %s", name, cmp.Or(strings.Join(known, ", "), "none"))
}
