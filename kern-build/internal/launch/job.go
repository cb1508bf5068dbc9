// Package launch lets the builder, which works inside a user namespace, have
// boxes started and images pulled by the process that stayed outside. Only there
// are the caller's real ids, its cgroup, its session and its credentials.
package launch

import (
	"kern/lib/boxspec"
	"kern/lib/idmap"
	"kern/lib/imagestore"
	"kern/lib/sandbox"
)

// A request has one of the two.
type request struct {
	Box  *Box
	Pull []string // arguments for kern-pull
}

type reply struct {
	Error  string
	Hint   string
	Stdout []byte // of kern-pull
}

// A Box is the box of a RUN instruction.
type Box struct {
	Process  boxspec.Process
	Network  Network
	Hosts    []boxspec.Host
	Layers   []imagestore.Layer
	Platform string
	Dir      string // an empty folder, which gets the writable layer
	Tmpfs    []boxspec.Mount
	Loans    []Loan
	Followed bool // by another RUN, as far as the builder knows
}

// Targets are the paths in the box that get one of its mounts.
func (b *Box) Targets() (targets []string) {
	for _, mount := range b.Tmpfs {
		targets = append(targets, mount.Target)
	}
	for _, loan := range b.Loans {
		targets = append(targets, loan.Target)
	}
	return targets
}

// A Network is what a box is connected to.
type Network string

// The networks, as Docker names them.
const (
	Outbound Network = "default"
	None     Network = "none"
	Host     Network = "host"
)

// A Loan is a mount of a path in the state directory, or of one of the things below.
type Loan struct {
	sandbox.Loan

	// Overlay is mounted first, and Source is a path in it.
	Overlay *Overlay
	// Memory is written to a file that never reaches a disk, in place of Source.
	Memory *Memory
}

// An Overlay has Options that are relative to the folder of the layers.
type Overlay struct{ Dir, Options string }

// A Memory is a file.
type Memory struct {
	Content string
	Owner   idmap.Owner
	Mode    uint32
}
