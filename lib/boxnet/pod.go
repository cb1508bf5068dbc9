// Package boxnet owns the records of pods, and how a box is linked to kern-net.
package boxnet

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/state"
)

const (
	podsDir    = "pods"
	podFile    = "pod.json"
	socketFile = "socket"
)

// A Pod is some networks that boxes can join. One without a name is the network of a single box.
type Pod struct {
	Name     string    `json:"name"`
	Networks []Network `json:"networks"`
	Shared   bool      `json:"shared_net"` // one network namespace for all its boxes
	Created  time.Time `json:"created"`
	Stack    string    `json:"stack,omitempty"` // that kern compose made it for
}

// Holds reports whether an address lies in one of the pod's networks.
func (p Pod) Holds(address string) bool {
	parsed, _ := netip.ParseAddr(address) // no network holds an invalid one
	return slices.ContainsFunc(p.Networks, func(n Network) bool { return n.Subnet.Contains(parsed) })
}

// A Network is a bridge. Its first address is the gateway's.
type Network struct {
	Name     string       `json:"name"`
	Subnet   netip.Prefix `json:"subnet"`
	Internal bool         `json:"internal"` // it leads nowhere else

	ExternalName string `json:"external_name,omitempty"` // by which other stacks join a stack's
}

// Gateway is where the network's boxes find DNS and the way out.
func (n Network) Gateway() netip.Addr { return n.Subnet.Addr().Next() }

// Overlaps reports whether the network has an address in common with any of the others.
func (n Network) Overlaps(others []Network) bool {
	return slices.ContainsFunc(others, func(other Network) bool { return other.Subnet.Overlaps(n.Subnet) })
}

// HasRoomAt reports whether a box may have an address.
func (n Network) HasRoomAt(address netip.Addr) bool {
	return n.Subnet.Contains(address) && address.Compare(n.Gateway()) > 0 && n.Subnet.Contains(address.Next())
}

// MaxNetworks is the most that a pod has.
const MaxNetworks = 64

// Addresses of kern's own, which no network may hold.
var (
	// HostAddress is the host's loopback, to a box that has asked for it.
	HostAddress = netip.AddrFrom4([4]byte{10, 254, 254, 5})
	reserved    = netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 254, 254, 0}), 24)
)

// ParseNetwork parses NAME[,internal][,subnet=RANGE].
func ParseNetwork(text string) (network Network, err error) {
	parts := strings.Split(text, ",")
	network.Name = parts[0]
	err = boxspec.CheckName(network.Name, boxspec.MaxBoxName)
	for _, option := range parts[1:] {
		subnet, isSubnet := strings.CutPrefix(option, "subnet=")
		if network.Internal = network.Internal || option == "internal"; isSubnet {
			network.Subnet, _ = netip.ParsePrefix(subnet)
			if s := network.Subnet; !s.Addr().Is4() || s != s.Masked() || s.Bits() < 8 || s.Bits() > 30 || !s.Addr().IsGlobalUnicast() || s.Overlaps(reserved) {
				err = fmt.Errorf("the subnet must be an IPv4 range such as 172.28.0.0/16, from /8 to /30, outside %s", reserved)
			}
		} else if option != "internal" {
			err = errors.New("write NAME[,internal][,subnet=RANGE]")
		}
	}
	if err != nil {
		return network, fmt.Errorf("--network %s: %w", text, err)
	}
	return network, nil
}

// NewPod checks networks against each other, and gives a subnet to each that has none. So that a
// box can be in several pods, that is one which the others do not have, for as long as any is left.
func NewPod(name string, networks []Network, others ...Pod) (Pod, error) {
	if len(networks) == 0 {
		networks = []Network{{Name: "default"}}
	} else if len(networks) > MaxNetworks {
		return Pod{}, fmt.Errorf("a pod has at most %d networks", MaxNetworks)
	}
	var foreign []Network
	for _, other := range others {
		foreign = append(foreign, other.Networks...)
	}
	for i := range networks {
		n := &networks[i]
		taken := func() bool { return n.Overlaps(networks[:i]) || n.Overlaps(networks[i+1:]) }
		if !n.Subnet.IsValid() {
			for try := 0; try == 0 || try < 512 && (taken() || try <= 256 && n.Overlaps(foreign)); try++ {
				n.Subnet = netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 213, byte(try), 0}), 24)
			}
		}
		if taken() || slices.ContainsFunc(networks[:i], func(other Network) bool { return other.Name == n.Name }) {
			return Pod{}, fmt.Errorf("network %s has the name of another, or a subnet that overlaps another's; change one", n.Name)
		}
	}
	return Pod{Name: name, Networks: networks, Created: time.Now().UTC()}, nil
}

// Create stores a pod.
func Create(dir state.Dir, pod Pod) error {
	content, err := json.Marshal(pod)
	if err == nil {
		err = os.MkdirAll(dir.Path(podsDir), 0o700)
	}
	if err != nil {
		return err
	}
	draft, err := os.MkdirTemp(dir.Path(podsDir), ".new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := state.WriteFile(filepath.Join(draft, podFile), append(content, '\n')); err != nil {
		return err
	}
	// A folder that a killed removal has left empty gives way; no other does.
	if err := unix.Rename(draft, dir.Path(podsDir, pod.Name)); err == unix.ENOTEMPTY || err == unix.EEXIST {
		return fmt.Errorf("pod %s exists already; choose another name, or remove it first", pod.Name)
	} else if err != nil {
		return fmt.Errorf("cannot store pod %s: %w", pod.Name, err)
	}
	return state.SyncDir(dir.Path(podsDir))
}

// ErrNotFound is wrapped by the error for a pod that does not exist.
var ErrNotFound = errors.New("no such pod")

// Read returns a stored pod.
func Read(dir state.Dir, name string) (pod Pod, err error) {
	content, err := []byte(nil), fs.ErrNotExist
	if boxspec.CheckName(name, boxspec.MaxBoxName) == nil {
		content, err = os.ReadFile(dir.Path(podsDir, name, podFile))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return pod, fmt.Errorf("%w: %.80s; 'kern pod ls' lists them, and 'kern pod create' makes one", ErrNotFound, name)
	} else if err == nil {
		err = json.Unmarshal(content, &pod)
	}
	if err != nil || len(pod.Networks) == 0 {
		return pod, fmt.Errorf("the record of pod %s is damaged (%v); remove it and create it again", name, err)
	}
	return pod, nil
}

// List returns the pods by name, and an error for any that is damaged.
func List(dir state.Dir) (pods []Pod, damage error) {
	entries, _ := os.ReadDir(dir.Path(podsDir)) // there need be none
	for _, entry := range entries {
		if pod, err := Read(dir, entry.Name()); err == nil {
			pods = append(pods, pod)
		} else if !errors.Is(err, ErrNotFound) {
			damage = errors.Join(damage, err)
		}
	}
	return pods, damage
}

// Remove removes a pod.
func Remove(dir state.Dir, name string) error {
	if _, err := Read(dir, name); errors.Is(err, ErrNotFound) {
		return err
	}
	// The record goes last, so that a removal which is cut short can be repeated.
	if err := os.RemoveAll(dir.Path(podsDir, name, socketFile)); err != nil {
		return err
	}
	return os.RemoveAll(dir.Path(podsDir, name))
}
