package boxspec

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Service is what the supervisor of a detached box does beyond running it.
type Service struct {
	AutoRemove bool      `json:"auto_remove"`
	OpenStdin  bool      `json:"open_stdin"`
	Restart    Restart   `json:"restart"`
	Health     *Health   `json:"health,omitempty"`
	Log        LogLimits `json:"log"`
}

// LogLimits bound a box's log.
type LogLimits struct {
	FileSize int64 `json:"file_size"`
	Files    int   `json:"files"`
}

// Health is a probe and its schedule.
type Health struct {
	Args          []string      `json:"args"`
	Interval      time.Duration `json:"interval"`
	Timeout       time.Duration `json:"timeout"`
	StartPeriod   time.Duration `json:"start_period"`
	StartInterval time.Duration `json:"start_interval"`
	Retries       int           `json:"retries"`
}

// The restart policies.
const (
	RestartNo            = "no"
	RestartOnFailure     = "on-failure"
	RestartAlways        = "always"
	RestartUnlessStopped = "unless-stopped"
)

// Restart says when a box is started again.
type Restart struct {
	Policy string `json:"policy"`
	Limit  int    `json:"limit,omitempty"` // for on-failure; 0 is none
}

// ParseRestart parses no, on-failure[:N], always or unless-stopped.
func ParseRestart(text string) (Restart, error) {
	policy, limit, limited := strings.Cut(text, ":")
	if n, err := strconv.ParseUint(limit, 10, 31); policy == RestartOnFailure && err == nil {
		return Restart{policy, int(n)}, nil
	}
	if limited || !slices.Contains([]string{RestartNo, RestartOnFailure, RestartAlways, RestartUnlessStopped}, policy) {
		return Restart{}, fmt.Errorf("--restart %s: use no, on-failure, on-failure:N, always or unless-stopped", text)
	}
	return Restart{Policy: policy}, nil
}

// Wanted reports whether a box that has been restarted so often, and has now exited with code, runs again.
func (r Restart) Wanted(code, restarts int) bool {
	if r.Policy == RestartOnFailure {
		return code != 0 && (r.Limit == 0 || restarts < r.Limit)
	}
	return r.Policy != RestartNo
}

// ParseSignal parses a number, or a name with or without SIG.
func ParseSignal(text string) (syscall.Signal, error) {
	const realtimeMin, realtimeMax = 34, 64 // as the C library numbers them
	name := strings.TrimPrefix(strings.ToUpper(text), "SIG")
	number, err := strconv.Atoi(name)
	for prefix, base := range map[string]int{"RTMIN": realtimeMin, "RTMAX": realtimeMax} {
		if offset, ok := strings.CutPrefix(name, prefix); ok {
			if number, err = base, nil; offset != "" {
				number, err = strconv.Atoi(offset)
				number += base
			}
		}
	}
	if err != nil {
		number = int(unix.SignalNum("SIG" + name))
	}
	if number < 1 || number > realtimeMax {
		return 0, fmt.Errorf("%q is not a signal; give a name such as TERM, or a number", text)
	}
	return syscall.Signal(number), nil
}

// SecretsDir is where a box finds its secrets.
const SecretsDir = "/run/secrets"

// A Secret is a host file that is read at each start and shown in SecretsDir.
type Secret struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// ParseSecret parses FILE[:NAME]. A file that must be read again later has to be a regular one.
func ParseSecret(text string, reread bool) (Secret, error) {
	path, name, named := strings.Cut(text, ":")
	if !named {
		name = filepath.Base(path)
	}
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return Secret{}, fmt.Errorf("--secret %s: write FILE or FILE:NAME, where NAME is a file's name", text)
	}
	// Links are kept, since that is how a secret is often rotated.
	path, err := filepath.Abs(path)
	if err != nil {
		return Secret{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return Secret{}, fmt.Errorf("--secret: %w", err)
	}
	if reread && (!info.Mode().IsRegular() || Within(path, "/dev/fd") || Within(path, "/proc") || path == "/dev/stdin") {
		return Secret{}, fmt.Errorf("--secret %s: a detached box reads it at every start, so it must be a regular file", text)
	}
	return Secret{name, path}, nil
}
