package boxspec

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// A Net is a box's place on the networks of kern-net: those of a pod, or else one of its own.
type Net struct {
	Pod         string       `json:"pod,omitempty"`
	Shared      bool         `json:"shared,omitempty"`      // the pod has one namespace for all
	Attachments []Attachment `json:"attachments,omitempty"` // none for the first network
	Aliases     []string     `json:"aliases,omitempty"`
	Allow       []string     `json:"egress_allow,omitempty"` // if any, all that it may reach

	Links map[string]string `json:"links,omitempty"` // the name that each of these stands for, to this box alone
}

// Pods are those that the box is in, in the order in which it looks for a name. n may be nil.
func (n *Net) Pods() (pods []string) {
	if n == nil {
		return nil
	}
	for _, attachment := range slices.Concat(n.Attachments, []Attachment{{}}) {
		if pod := cmp.Or(attachment.Pod, n.Pod); !slices.Contains(pods, pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// ForeignNet reports whether the box is in a network namespace that is not its own.
func (s *Spec) ForeignNet() bool { return s.HostNet || s.NetOf != "" || s.Net != nil && s.Net.Shared }

// An Attachment puts a box on a network of a pod.
type Attachment struct {
	Pod     string   `json:"pod,omitempty"` // empty for the box's own
	Network string   `json:"network"`
	Address string   `json:"address,omitempty"` // empty for any
	Aliases []string `json:"aliases,omitempty"` // on this network alone
}

// ParseAttachment parses [POD/]NETWORK[:ADDRESS][,alias=NAME]...
func ParseAttachment(text string) (Attachment, error) {
	parts := strings.Split(text, ",")
	network, address, fixed := strings.Cut(parts[0], ":")
	if parsed, err := netip.ParseAddr(address); fixed && (err != nil || !parsed.Is4()) {
		return Attachment{}, fmt.Errorf("--pod-network %s: write NETWORK, or NETWORK:ADDRESS with an IPv4 address", text)
	}
	attachment := Attachment{Network: network, Address: address}
	if pod, network, elsewhere := strings.Cut(network, "/"); elsewhere {
		attachment.Pod, attachment.Network = pod, network
	}
	for _, option := range parts[1:] {
		alias, isAlias := strings.CutPrefix(option, "alias=")
		if !isAlias || !IsHostName(alias) {
			return Attachment{}, fmt.Errorf("--pod-network %s: write alias=NAME, with letters, digits, - and _, and dots between", text)
		}
		attachment.Aliases = append(attachment.Aliases, strings.ToLower(alias))
	}
	return attachment, nil
}

// ParseLink parses NAME[:ALIAS], and returns both in lower case.
func ParseLink(text string) (name, alias string, err error) {
	name, alias, renamed := strings.Cut(strings.ToLower(text), ":")
	if !IsHostName(name) || renamed && !IsHostName(alias) {
		return "", "", fmt.Errorf("--link %s: write NAME:ALIAS, with letters, digits, - and _, and dots between", text)
	}
	return name, cmp.Or(alias, name), nil
}

// A Host is a line of a box's /etc/hosts.
type Host struct {
	Name    string `json:"name"`
	Address string `json:"address"` // or HostGateway
}

// HostGateway stands for the address at which a box reaches the host's loopback.
const HostGateway = "host-gateway"

// ReachesHost reports whether the box has a name for HostGateway.
func (s *Spec) ReachesHost() bool {
	return slices.ContainsFunc(s.Hosts, func(h Host) bool { return h.Address == HostGateway })
}

// ParseHost parses NAME:ADDRESS or NAME=ADDRESS.
func ParseHost(text string) (Host, error) {
	name, address, found := strings.Cut(text, "=")
	if !found {
		name, address, _ = strings.Cut(text, ":")
	}
	address = strings.TrimSuffix(strings.TrimPrefix(address, "["), "]")
	if parsed, err := netip.ParseAddr(address); !IsHostName(name) || address != HostGateway && (err != nil || parsed.Zone() != "") {
		return Host{}, fmt.Errorf("--add-host %s: write NAME:ADDRESS, with an address in numbers or the word %s", text, HostGateway)
	}
	return Host{name, address}, nil
}

// ParseNameServer checks an address for --dns.
func ParseNameServer(text string) (string, error) {
	if parsed, err := netip.ParseAddr(text); err != nil || parsed.Zone() != "" {
		return "", fmt.Errorf("--dns %s: give an address in numbers", text)
	}
	return text, nil
}

// CheckResolver checks the values of --dns-search and --dns-option.
func CheckResolver(domains, options []string) error {
	for _, domain := range domains {
		if domain != "." && !IsHostName(strings.TrimSuffix(domain, ".")) {
			return fmt.Errorf("--dns-search %s: give a domain, or . for none", domain)
		}
	}
	for _, option := range options {
		if !IsHostName(strings.Replace(option, ":", "-", 1)) {
			return fmt.Errorf("--dns-option %s: give one option of resolv.conf, such as ndots:2", option)
		}
	}
	return nil
}

// IsHostName reports whether DNS can carry a name, and a file hold it as one word.
func IsHostName(name string) bool {
	for label := range strings.SplitSeq(name, ".") {
		if len(label) == 0 || len(label) > 63 || strings.Trim(strings.ToLower(label), "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	return len(name) <= 253 && !strings.ContainsFunc(name, func(r rune) bool { return r > '~' })
}

// A Destination is one entry of --egress-allow.
type Destination struct {
	Name      string       // in lower case; it may start with "*."
	Addresses netip.Prefix // in place of a name
	Port      int          // 0 for any
}

// ParseDestination parses NAME, *.NAME, ADDRESS or ADDRESS/BITS, with an optional :PORT.
func ParseDestination(text string) (Destination, error) {
	d, err := parseDestination(strings.TrimSpace(text))
	if err != nil {
		return d, fmt.Errorf("--egress-allow %q: %w", text, err)
	}
	return d, nil
}

func parseDestination(text string) (d Destination, err error) {
	invalid := errors.New("write a name such as pypi.org or *.pythonhosted.org, or an IPv4 address or range, with an optional :PORT")
	host, port, hasPort := strings.Cut(text, ":")
	if hasPort {
		if d.Port, err = parseWhole(port, 1, 65535); err != nil {
			return d, invalid
		}
	}
	if strings.Trim(host, "0123456789./") != "" {
		if d.Name = strings.ToLower(strings.TrimSuffix(host, ".")); !IsHostName(strings.TrimPrefix(d.Name, "*.")) {
			return d, invalid
		}
		return d, nil
	}
	if !strings.Contains(host, "/") {
		host += "/32"
	}
	if d.Addresses, err = netip.ParsePrefix(host); err != nil {
		return d, invalid
	} else if address := d.Addresses.Addr(); !address.IsGlobalUnicast() && d.Addresses.Bits() >= 4 {
		return d, errors.New("no box can dial a loopback, link-local or multicast address; for the host's own services use --add-host NAME:" + HostGateway)
	}
	return d, nil
}

// Matches reports whether a name, in lower case and with no final dot, is the destination's.
func (d Destination) Matches(name string) bool {
	if parent, wild := strings.CutPrefix(d.Name, "*"); wild {
		return strings.HasSuffix(name, parent)
	}
	return d.Name != "" && name == d.Name
}
