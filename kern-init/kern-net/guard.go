package main

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"kern/lib/boxnet"
	"kern/lib/boxspec"
)

// A guard decides what one box may resolve and dial.
type guard struct {
	networks    []boxnet.Network
	reachesHost bool
	allow       []boxspec.Destination // none for everything
	report      func(line string)

	mu      sync.Mutex
	granted map[netip.AddrPort]bool // port 0 for any
}

// maxGrants is far above the addresses that any set of real services has.
const maxGrants = 1 << 16

func newGuard(request boxnet.Request, networks []boxnet.Network, report func(string)) (*guard, error) {
	g := &guard{networks: networks, reachesHost: request.ReachesHost, report: report, granted: map[netip.AddrPort]bool{}}
	for _, text := range request.Allow {
		destination, err := boxspec.ParseDestination(text)
		if err != nil {
			return nil, err
		}
		g.allow = append(g.allow, destination)
	}
	return g, nil
}

func (g *guard) filters() bool { return len(g.allow) > 0 }

var (
	thisHost = netip.MustParsePrefix("0.0.0.0/8") // which the kernel takes for loopback
	// Not the Internet's, though netip does not call them private: shared space, protocol assignments, benchmarks, reserved.
	notPublic = []netip.Prefix{
		netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"),
	}
)

// isLocal is for loopback, link-local, multicast and broadcast, which no list opens.
func isLocal(address netip.Addr) bool {
	return !address.IsGlobalUnicast() || thisHost.Contains(address)
}

func isPrivate(address netip.Addr) bool {
	return isLocal(address) || address.IsPrivate() || slices.ContainsFunc(notPublic, func(p netip.Prefix) bool { return p.Contains(address) })
}

// dial returns where on the host's network a connection of the box is to go.
func (g *guard) dial(wanted netip.AddrPort, protocol string) (to netip.AddrPort, allowed bool) {
	address := wanted.Addr()
	switch {
	case address == boxnet.HostAddress && g.reachesHost:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), wanted.Port()), true
	case address == boxnet.HostAddress || isLocal(address) || slices.ContainsFunc(g.networks, func(n boxnet.Network) bool { return n.Subnet.Contains(address) }):
	case !g.filters() || g.lists(address, int(wanted.Port())) || g.hasGranted(wanted):
		return wanted, true
	}
	if g.filters() {
		g.report(fmt.Sprintf("egress denied: %s to %s, which --egress-allow does not cover", protocol, wanted))
	}
	return to, false
}

// lists reports whether an address itself is on the list: for a port, or with 0 for any at all.
func (g *guard) lists(address netip.Addr, port int) bool {
	return slices.ContainsFunc(g.allow, func(d boxspec.Destination) bool {
		return d.Addresses.Contains(address) && (d.Port == 0 || port == 0 || d.Port == port)
	})
}

func (g *guard) hasGranted(wanted netip.AddrPort) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.granted[wanted] || g.granted[netip.AddrPortFrom(wanted.Addr(), 0)]
}

func (g *guard) mayResolve(name string) bool {
	// Else a dot or a control character inside a label could dress another name up as an allowed one.
	allowed := boxspec.IsHostName(name) && slices.ContainsFunc(g.allow, func(d boxspec.Destination) bool { return d.Matches(name) })
	if !allowed {
		g.report(fmt.Sprintf("egress denied: the name %q is not in --egress-allow", name))
	}
	return allowed
}

// grant lets the box dial what an allowed name has resolved to, and returns those of the addresses that it may know.
func (g *guard) grant(name string, addresses []netip.Addr) (kept []netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, address := range addresses {
		switch {
		case !isPrivate(address):
			for _, d := range g.allow {
				if d.Matches(name) && len(g.granted) < maxGrants {
					g.granted[netip.AddrPortFrom(address, uint16(d.Port))] = true
				}
			}
		case isLocal(address) || !g.lists(address, 0): // if listed, it has the ports that it is listed with
			g.report(fmt.Sprintf("egress denied: %s resolves to the private address %s, which is not in --egress-allow", name, address))
			continue
		}
		kept = append(kept, address)
	}
	return kept
}

// maxReports keeps a box from flooding its user, or its log.
const maxReports = 1000

// reporter sends the box's supervisor each line once.
func reporter(conn net.Conn) func(string) {
	var mu sync.Mutex
	said := map[string]bool{}
	return func(line string) {
		mu.Lock()
		defer mu.Unlock()
		if len(said) == maxReports {
			line = "egress denied again; no more is reported"
		} else if said[line] || len(said) > maxReports {
			return
		}
		said[line] = true
		// A supervisor that does not read must not stall the network.
		_ = conn.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
		_, _ = conn.Write([]byte(line))
	}
}
