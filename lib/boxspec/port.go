package boxspec

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// A Port publishes a run of a box's ports on the host.
type Port struct {
	Address  string `json:"address,omitempty"` // empty for the loopback of both IPv4 and IPv6
	Host     int    `json:"host"`              // the first; 0 until one is chosen
	Box      int    `json:"box"`               // the first
	Count    int    `json:"count"`
	Protocol string `json:"protocol"`
}

// The protocols.
const (
	TCP = "tcp"
	UDP = "udp"
)

// ParsePort parses [[IP:][HOST]:]BOX[/tcp|/udp], where HOST and BOX may be ranges.
func ParsePort(text string) (Port, error) {
	port, err := parsePort(text)
	if err != nil {
		return port, fmt.Errorf("-p %s: %w", text, err)
	}
	return port, nil
}

func parsePort(text string) (port Port, err error) {
	text, protocol, named := strings.Cut(text, "/")
	if port.Protocol = strings.ToLower(protocol); !named {
		port.Protocol = TCP
	} else if port.Protocol != TCP && port.Protocol != UDP {
		return port, errors.New("the protocol is tcp or udp")
	}
	text, box := cutLast(text)
	address, host := cutLast(text)
	if port.Box, port.Count, err = parsePortRange(box); err != nil {
		return port, err
	}
	if address != "" {
		parsed, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(address, "["), "]"))
		if err != nil || parsed.Zone() != "" || parsed.IsMulticast() {
			return port, errors.New("the address must be one of this host's, in numbers, such as 0.0.0.0 or [::]")
		}
		port.Address = parsed.Unmap().String()
	}
	count := 1
	if host != "" && host != "0" {
		port.Host, count, err = parsePortRange(host)
	}
	if err == nil && count != port.Count {
		err = errors.New("give as many ports of the host as of the box, such as 8000-8002:80-82")
	}
	return port, err
}

func cutLast(text string) (before, last string) {
	colon := strings.LastIndexByte(text, ':')
	return text[:max(colon, 0)], text[colon+1:]
}

func parsePortRange(text string) (first, count int, err error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstErr := parseWhole(from, 1, 65535)
	last, lastErr := parseWhole(to, first, 65535)
	if firstErr != nil || lastErr != nil {
		return 0, 0, errors.New("write [IP:]HOST:BOX[/udp], with ports from 1 to 65535 or rising ranges of them")
	}
	return first, last - first + 1, nil
}

// HostAddress is the address that is bound, or for loopback the first of the two.
func (p Port) HostAddress() string { return cmp.Or(p.Address, "127.0.0.1") }

// Clashes reports whether p keeps other from having the host port with this number.
func (p Port) Clashes(other Port, number int) bool {
	wildcard := func(p Port) bool { return strings.Trim(p.HostAddress(), "0.:") == "" }
	return p.Protocol == other.Protocol && p.Host <= number && number < p.Host+p.Count &&
		(p.HostAddress() == other.HostAddress() || wildcard(p) || wildcard(other) || p.Address+other.Address == "::1")
}

// String is as in Docker's listings: 127.0.0.1:8080->80/tcp.
func (p Port) String() string {
	span := func(first int) string {
		if p.Count == 1 {
			return strconv.Itoa(first)
		}
		return strconv.Itoa(first) + "-" + strconv.Itoa(first+p.Count-1)
	}
	address := p.HostAddress()
	if strings.Contains(address, ":") {
		address = "[" + address + "]"
	}
	return address + ":" + span(p.Host) + "->" + span(p.Box) + "/" + p.Protocol
}
