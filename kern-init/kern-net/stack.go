package main

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/icmp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
)

const (
	// window fits what a packet socket may queue by default. More would be dropped, and sent again.
	window      = 256 << 10
	maxDialling = 1024
)

// startStack ends every connection of the members here, whatever host it is for, and makes it anew from the host.
func (p *pod) startStack() error {
	const nic = 1
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol, icmp.NewProtocol4},
	})
	p.stack = s
	device := port{channel.New(0, mtu, ""), p}
	device.LinkEPCapabilities = stack.CapabilityRXChecksumOffload // a veth leaves them unfinished
	for _, err := range []tcpip.Error{
		s.CreateNIC(nic, device), s.SetPromiscuousMode(nic, true), s.SetSpoofing(nic, true),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPSACKEnabled(true))),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: 2 * window, Max: 2 * window}),
	} {
		if err != nil {
			return errors.New("cannot start the network stack: " + err.String())
		}
	}
	s.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(s, window, maxDialling, p.forwardTCP).HandlePacket)
	s.SetTransportProtocolHandler(udp.ProtocolNumber, func(id stack.TransportEndpointID, packet *stack.PacketBuffer) bool {
		return p.forwardUDP(s, id, packet)
	})
	for _, w := range p.fabric.wires {
		go device.carry(w)
	}
	return nil
}

// dialNameServer reaches one on the member's own networks from their gateway, and any other from the host.
func (m *member) dialNameServer(protocol, server string) (net.Conn, error) {
	address, _ := netip.ParseAddr(server) // the host's file may have anything
	for _, plug := range m.plugs {
		if len(m.nameServers) == 0 || !plug.wire.HasRoomAt(address) {
			continue
		}
		from := tcpip.FullAddress{Addr: tcpip.AddrFrom4(plug.wire.Gateway().As4())}
		to := tcpip.FullAddress{Addr: tcpip.AddrFrom4(address.As4()), Port: dnsPort}
		if protocol == "udp" {
			return gonet.DialUDP(m.pod.stack, &from, &to, ipv4.ProtocolNumber)
		}
		limited, cancel := context.WithTimeout(m.stay, serverTime)
		defer cancel()
		return gonet.DialTCPWithBind(limited, m.pod.stack, from, to, ipv4.ProtocolNumber)
	}
	if mainPlug(m.plugs).wire.Internal {
		return nil, errors.New("the member has no way out")
	}
	return net.DialTimeout(protocol, net.JoinHostPort(server, strconv.Itoa(dnsPort)), serverTime)
}

// route decides where a new connection leads. The address is invalid for the gateway's own DNS.
func (p *pod) route(id stack.TransportEndpointID, protocol string) (from *plug, to netip.AddrPort, allowed bool) {
	wanted := netip.AddrPortFrom(addr(id.LocalAddress), id.LocalPort)
	switch from = p.plugAt(addr(id.RemoteAddress)); {
	case from == nil:
	case wanted.Addr() == from.wire.Gateway() && wanted.Port() == dnsPort:
		allowed = true
	case !from.wire.Internal:
		to, allowed = from.member.guard.dial(wanted, protocol)
	}
	return from, to, allowed
}
