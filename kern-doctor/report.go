package main

import (
	"fmt"
	"strings"

	"kern/kern-doctor/internal/gpu"
	"kern/lib/cli"
)

type status string

const (
	passed  status = "ok"
	warning status = "warn" // boxes start, but lack something
	failed  status = "fail"
	skipped status = "skip"
)

// A finding is the result of one check.
type finding struct {
	Name   string `json:"name"`
	Status status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"` // a line of advice, and then any lines to paste
}

type report struct {
	CanStart bool      `json:"can_start"`
	Checks   []finding `json:"checks"`
	GPUs     []gpu.GPU `json:"gpus"`
}

func (r report) status(name string) status {
	for _, f := range r.Checks {
		if f.Name == name {
			return f.Status
		}
	}
	return ""
}

// conclude gives the real box the last word, since a security profile may treat kern-box and kern-doctor differently.
func (r *report) conclude() {
	r.CanStart = r.status(boxCheck) == passed
	for i, f := range r.Checks {
		if r.CanStart && f.Status == failed {
			r.Checks[i].Status = warning
		}
	}
}

// String has the table first, and then each fix once, unindented so that it can be pasted.
func (r report) String() string {
	var out strings.Builder
	line := func(format string, args ...any) { out.WriteString(cli.Printable(fmt.Sprintf(format, args...)) + "\n") }
	var fixes []string
	cures := map[string][]string{}
	for _, f := range r.Checks {
		line("%-4s  %-14s  %s", f.Status, f.Name, f.Detail)
		if f.Fix == "" {
			continue
		} else if cures[f.Fix] == nil {
			fixes = append(fixes, f.Fix)
		}
		cures[f.Fix] = append(cures[f.Fix], f.Name)
	}
	line("")
	if len(r.GPUs) == 0 {
		line("GPUs: none")
	}
	for _, g := range r.GPUs {
		line("GPU %s", g)
	}
	for _, fix := range fixes {
		line("")
		line("Fix for %s:", strings.Join(cures[fix], ", "))
		for text := range strings.SplitSeq(fix, "\n") {
			line("%s", text)
		}
	}
	line("")
	if r.CanStart {
		line("Boxes can start on this host.")
	} else {
		line("No box can start on this host.")
	}
	return out.String()
}
