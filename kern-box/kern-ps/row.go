package main

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"kern/lib/boxspec"
	"kern/lib/boxstore"
)

// A row is one box. The Go names are those of Docker's templates.
type row struct {
	ID       string    `json:"id"`
	Name     string    `json:"name"`
	Names    string    `json:"-"`
	Image    string    `json:"image"`
	Command  string    `json:"command"`
	Created  time.Time `json:"created"`
	State    string    `json:"state"`
	Status   string    `json:"status"`
	Health   string    `json:"health"`
	ExitCode *int      `json:"exit_code"`
	Detached bool      `json:"detached"`
	Ports    ports     `json:"ports"`
	Labels   labels    `json:"labels"`

	CreatedAt  string `json:"-"`
	RunningFor string `json:"-"`
	Mounts     string `json:"-"`
}

type ports []boxspec.Port

func (p ports) String() string {
	var texts []string
	for _, port := range p {
		texts = append(texts, port.String())
	}
	return strings.Join(texts, ", ")
}

type labels map[string]string

func (l labels) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(l)) {
		pairs = append(pairs, key+"="+l[key])
	}
	return strings.Join(pairs, ",")
}

// addTemplateFields is apart from newRow, since the local time zone takes a file to load.
func (r *row) addTemplateFields(box *boxstore.Box) {
	r.CreatedAt, r.RunningFor = r.Created.Local().Format("2006-01-02 15:04:05 -0700 MST"), since(r.Created)+" ago"
	var sources []string
	for _, mount := range box.Spec.Mounts {
		if source := cmp.Or(mount.Volume, mount.Source); source != "" {
			sources = append(sources, source)
		}
	}
	r.Mounts = strings.Join(sources, ",")
}

// Label is for templates.
func (r *row) Label(key string) string { return r.Labels[key] }

func newRow(box *boxstore.Box) row {
	spec, status := &box.Spec, &box.Status
	r := row{
		ID: spec.ID, Name: box.Name, Names: box.Name, Image: spec.RootName(), Command: strings.Join(spec.Process.Args, " "),
		Created: spec.Created, State: status.State, Health: status.Health, Detached: spec.Service != nil,
		Ports: ports{}, Labels: spec.Labels,
	}
	if status.Alive() {
		r.Ports = append(r.Ports, spec.Ports...)
	}
	if r.Labels == nil {
		r.Labels = map[string]string{}
	}
	switch status.State {
	case boxstore.Starting:
		r.Status = "Starting"
	case boxstore.Running:
		r.Status = "Up " + since(status.StartedAt)
	case boxstore.Paused:
		r.Status = "Up " + since(status.StartedAt) + " (Paused)"
	default:
		r.ExitCode = &status.ExitCode
		r.Status = strings.ToUpper(status.State[:1]) + status.State[1:] + " (" + strconv.Itoa(status.ExitCode) + ")"
		if !status.FinishedAt.IsZero() {
			r.Status += " " + since(status.FinishedAt) + " ago"
		}
	}
	return r
}

func since(then time.Time) string { return units.HumanDuration(time.Since(then)) }
