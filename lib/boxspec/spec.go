// Package boxspec describes a box: everything that must be known to start it.
package boxspec

import (
	"cmp"
	"syscall"
	"time"

	"kern/lib/idmap"
)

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
	ShmSize int64    `json:"shm_size,omitempty"` // 0 for the default
	HostNet bool     `json:"host_net"`
	NetOf   string   `json:"net_of,omitempty"` // the box whose network it shares
	Net     *Net     `json:"net,omitempty"`
	Ports   []Port   `json:"ports,omitempty"`
	DNS     []string `json:"dns,omitempty"`
	Hosts   []Host   `json:"hosts,omitempty"`

	DNSSearch  []string `json:"dns_search,omitempty"`
	DNSOptions []string `json:"dns_options,omitempty"`

	Secrets     []Secret `json:"secrets,omitempty"`      // in SecretsDir
	SecretFiles []Secret `json:"secret_files,omitempty"` // each mounted by itself
	Disks       []Disk   `json:"disks,omitempty"`
	Devices     []Device `json:"devices,omitempty"`
	Limits      Limits   `json:"limits"`

	IDs             idmap.Map   `json:"ids"`
	Confinement     Confinement `json:"confinement"`
	Process         Process     `json:"process"`
	HomeFollowsUser bool        `json:"home_follows_user"` // neither the image nor the user has set HOME
	Init            bool        `json:"init"`

	Created     time.Time         `json:"created"`
	Labels      map[string]string `json:"labels,omitempty"`
	Timeout     time.Duration     `json:"timeout,omitempty"`
	StopSignal  syscall.Signal    `json:"stop_signal"`
	StopTimeout time.Duration     `json:"stop_timeout"`      // negative for no limit
	Service     *Service          `json:"service,omitempty"` // nil for a box in the foreground
}

// Durable reports whether the box outlives its run.
func (s *Spec) Durable() bool { return s.Service != nil && !s.Service.AutoRemove }

// Confinement binds every process of a box.
type Confinement struct {
	Capabilities    Capabilities `json:"capabilities"`
	NoNewPrivileges bool         `json:"no_new_privileges"`
	Denylist        bool         `json:"seccomp_denylist"`
	Nesting         bool         `json:"nesting"`
	Ulimits         []Ulimit     `json:"ulimits,omitempty"`
	LandlockRW      []string     `json:"landlock_rw,omitempty"` // if any, the only paths that may be written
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

// RootName is the image or the folder that the box was made from.
func (s *Spec) RootName() string { return cmp.Or(s.Image, s.Rootfs) }

// AnonymousVolumes returns the names of the volumes that were made for the box.
func (s *Spec) AnonymousVolumes() (names []string) {
	for _, mount := range s.Mounts {
		if mount.Anonymous {
			names = append(names, mount.Volume)
		}
	}
	return names
}
