// Package boxspec describes a box: everything that must be known to start it.
package boxspec

import "kern/lib/idmap"

// A Spec is a box with every default filled in.
type Spec struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Hostname string `json:"hostname"`

	Image    string `json:"image,omitempty"`    // as the user named it
	ImageID  string `json:"image_id,omitempty"` // empty for the host image
	Rootfs   string `json:"rootfs,omitempty"`
	ReadOnly bool   `json:"read_only"`

	Mounts  []Mount  `json:"mounts,omitempty"`
	Sysctls []Sysctl `json:"sysctls,omitempty"`
	HostNet bool     `json:"host_net"`

	IDRange bool        `json:"id_range"` // map all of the caller's ids, not only its own
	Caller  idmap.Owner `json:"caller"`   // who the caller is inside

	Confinement Confinement `json:"confinement"`
	Process     Process     `json:"process"`
}

// Confinement binds every process of a box.
type Confinement struct {
	Capabilities    Capabilities `json:"capabilities"`
	NoNewPrivileges bool         `json:"no_new_privileges"`
	Denylist        bool         `json:"seccomp_denylist"`
	Nesting         bool         `json:"nesting"`
	Ulimits         []Ulimit     `json:"ulimits,omitempty"`
}

// A Process is a program to run in a box.
type Process struct {
	Args     []string `json:"args"`
	Env      []string `json:"env"`
	Workdir  string   `json:"workdir"`
	User     User     `json:"user"`
	Terminal bool     `json:"terminal"`
}

// A User is the ids that a process has inside its box.
type User struct {
	idmap.Owner
	Groups []uint32 `json:"groups,omitempty"`
}
