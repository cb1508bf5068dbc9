package boxspec

import (
	"fmt"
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
				if number += base; number < realtimeMin {
					number = 0
				}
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
