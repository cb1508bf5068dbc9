// Package settings holds what can be chosen about a sandbox, and reads it from the environment.
package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"kern/lib/boxspec"
	"kern/lib/cli"
	"kern/lib/spelling"
)

// Settings describe a sandbox. The JSON keys are the options of the SDKs.
type Settings struct {
	Image          string   `json:"image"` // empty for the project's own
	Setup          string   `json:"setup"`
	MemoryMB       int64    `json:"memory_mb"`
	TimeoutS       float64  `json:"timeout_s"`
	Workspace      string   `json:"workspace"`
	WorkspaceMaxMB int64    `json:"workspace_max_mb"`
	TmpfsMB        int64    `json:"tmpfs_mb"`
	Profiles       []string `json:"profiles"`
	Prewarm        int64    `json:"prewarm"`
	User           string   `json:"user"`
	EgressAllow    []string `json:"egress_allow"`
	Quiet          bool     `json:"quiet"`
	Kernel         bool     `json:"-"`

	// These have no variable.
	CPUs           float64           `json:"cpus"`
	Mounts         []Mount           `json:"mounts"`
	Env            map[string]string `json:"env"`
	MaxOutputBytes int               `json:"max_output_bytes"`
}

// A Mount shows a host path to every box.
type Mount struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	Writable bool   `json:"writable"`
}

const (
	prefix = "KERN_MCP_"

	maxMB          = 1 << 30
	minMemoryMB    = 6 // kern box takes no less
	maxPrewarm     = 64
	maxTimeout     = 365 * 24 * time.Hour
	maxOutputBytes = 64 << 20
)

// A variable's set changes nothing if it returns an error, which says what the value should be.
type variable struct {
	name string
	set  func(string) error
}

// FromEnv returns the defaults as the environment changes them. A bad value is reported, and its default stays.
func FromEnv() Settings {
	s := Settings{MemoryMB: 1024, TimeoutS: 60, WorkspaceMaxMB: 4096, TmpfsMB: 64, Prewarm: 1, Quiet: true, MaxOutputBytes: 8 << 20}
	variables := []variable{
		{"IMAGE", text(&s.Image)}, {"SETUP", text(&s.Setup)}, {"WORKSPACE", text(&s.Workspace)}, {"USER", text(&s.User)},
		{"MEMORY_MB", whole(&s.MemoryMB, checkMemory)},
		{"WORKSPACE_MAX_MB", whole(&s.WorkspaceMaxMB, checkMB)},
		{"TMPFS_MB", whole(&s.TmpfsMB, checkMB)},
		{"PREWARM", whole(&s.Prewarm, checkPrewarm)},
		{"TIMEOUT", parsed(&s.TimeoutS, func(v string) (float64, error) { return strconv.ParseFloat(v, 64) }, CheckTimeout, -1)},
		{"PROFILES", parsed(&s.Profiles, splitList, checkProfiles, nil)},
		{"EGRESS_ALLOW", parsed(&s.EgressAllow, splitList, checkEgress, nil)},
		{"KERNEL", toggle(&s.Kernel)}, {"QUIET", toggle(&s.Quiet)},
	}
	var names []string
	for _, v := range variables {
		names = append(names, prefix+v.name)
		if value := strings.TrimSpace(os.Getenv(prefix + v.name)); value != "" {
			if err := v.set(value); err != nil {
				cli.Notice("%s%s=%.80s: %v; using the default", prefix, v.name, value, err)
			}
		}
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, prefix) && !slices.Contains(names, name) {
			if nearest, ok := spelling.Nearest(name, names); ok {
				cli.Notice("%s is not a setting; did you mean %s?", name, nearest)
			} else {
				cli.Notice("%s is not a setting; see 'kern mcp --help'", name)
			}
		}
	}
	return s
}

// Apply lays an SDK's options, a JSON object, over the settings. Unlike a variable, a bad option is an error.
func (s *Settings) Apply(options []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(options))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(s); err != nil {
		return fmt.Errorf("the sandbox's options: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	named := func(name string, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	}
	return errors.Join(
		named("memory_mb", checkMemory(s.MemoryMB)), named("workspace_max_mb", checkMB(s.WorkspaceMaxMB)),
		named("tmpfs_mb", checkMB(s.TmpfsMB)), named("prewarm", checkPrewarm(s.Prewarm)), named("timeout_s", CheckTimeout(s.TimeoutS)),
		named("profiles", checkProfiles(s.Profiles)), named("egress_allow", checkEgress(s.EgressAllow)),
		named("cpus", want(s.CPUs >= 0, "give a number of cores, or 0 for no cap")),
		named("max_output_bytes", want(s.MaxOutputBytes > 0 && s.MaxOutputBytes <= maxOutputBytes, "give 1 to %d", maxOutputBytes)),
		named("mounts", checkMounts(s.Mounts)), named("env", checkEnv(s.Env)))
}

// Seconds is a timeout as a duration.
func Seconds(seconds float64) time.Duration {
	return time.Duration(math.Ceil(seconds * float64(time.Second)))
}

// CheckTimeout checks a number of seconds.
func CheckTimeout(seconds float64) error {
	return want(seconds > 0 && seconds <= maxTimeout.Seconds(), "give a number of seconds above 0, up to a year")
}

func want(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func checkMB(mb int64) error { return want(mb >= 0 && mb <= maxMB, "give a whole number of MiB, or 0") }

func checkMemory(mb int64) error {
	return want(mb == 0 || mb >= minMemoryMB && mb <= maxMB, "give a whole number of MiB from %d up, or 0", minMemoryMB)
}

func checkPrewarm(n int64) error { return want(n >= 0 && n <= maxPrewarm, "give 0 to %d", maxPrewarm) }

// kern box would take a word of any other shape for a flag or a name.
var profileToken = regexp.MustCompile(`^v(cpu|disk|gpio):[\w.-]+$`)

func checkProfiles(tokens []string) error {
	bad := slices.ContainsFunc(tokens, func(token string) bool { return !profileToken.MatchString(token) })
	return want(!bad, "give profiles such as vcpu:heavy,vgpio:sensors")
}

func checkEgress(entries []string) error {
	for _, entry := range entries {
		if _, err := boxspec.ParseDestination(entry); err != nil {
			return err
		}
	}
	return nil
}

func checkMounts(mounts []Mount) error {
	for _, mount := range mounts {
		if mount.Source == "" || !path.IsAbs(mount.Target) {
			return fmt.Errorf("%q at %q: give a host path and an absolute path in the box", mount.Source, mount.Target)
		}
	}
	return nil
}

var envName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func checkEnv(env map[string]string) error {
	for name, value := range env {
		if !envName.MatchString(name) || strings.ContainsRune(value, 0) {
			return fmt.Errorf("%.80q: a name has only letters, digits and _, and a value has no NUL", name)
		}
	}
	return nil
}

// parsed has check explain what cannot be parsed too, by showing it a value that it refuses.
func parsed[T any](into *T, parse func(string) (T, error), check func(T) error, refused T) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err != nil {
			value = refused
		}
		if err = check(value); err == nil {
			*into = value
		}
		return err
	}
}

func whole(into *int64, check func(int64) error) func(string) error {
	return parsed(into, func(v string) (int64, error) { return strconv.ParseInt(v, 10, 64) }, check, -1)
}

func text(into *string) func(string) error {
	return func(value string) error {
		*into = value
		return nil
	}
}

func splitList(text string) ([]string, error) {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }), nil
}

func toggle(into *bool) func(string) error {
	return func(value string) error {
		switch strings.ToLower(value) {
		case "1", "true", "yes", "on":
			*into = true
		case "0", "false", "no", "off":
			*into = false
		default:
			return errors.New("give 1 or 0")
		}
		return nil
	}
}
