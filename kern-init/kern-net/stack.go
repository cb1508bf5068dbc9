package main

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/icmp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"
)

const (
	// window fits what a packet socket may queue by default. More would be dropped, and sent again.
	window      = 256 << 10
	maxDialling = 1024
	dialTime    = 2 * time.Minute
	maxFlows    = 4096
	flowLife    = time.Minute // without a datagram either way
)

// startStack ends every connection of the members here, whatever host it is for, and makes it anew from the host.
func (p *pod) startStack() error {
	const nic = 1
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol, icmp.NewProtocol4},
	})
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
	var flows atomic.Int32
	s.SetTransportProtocolHandler(udp.ProtocolNumber, func(id stack.TransportEndpointID, packet *stack.PacketBuffer) bool {
		from, to, allowed := p.route(id, "udp")
		if allowed && flows.Load() < maxFlows {
			udp.NewForwarder(s, func(request *udp.ForwarderRequest) { p.forwardUDP(request, from, to, &flows) }).HandlePacket(id, packet)
		}
		return allowed // else the stack answers that the port is unreachable
	})
	for _, w := range p.fabric.wires {
		go device.carry(w)
	}
	return nil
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

// forwardTCP answers the box only once the far host has, so that a refusal is a real one.
func (p *pod) forwardTCP(request *tcp.ForwarderRequest) {
	from, to, allowed := p.route(request.ID(), "tcp")
	var far net.Conn
	if allowed && to.IsValid() {
		var err error
		if far, err = net.DialTimeout("tcp4", to.String(), dialTime); err == nil {
			defer far.Close()
		}
		allowed = err == nil && from.member.uploads.TryRLock()
	}
	if !allowed {
		request.Complete(true)
		return
	}
	uploaded := sync.OnceFunc(func() {
		if far != nil {
			from.member.uploads.RUnlock()
		}
	})
	defer uploaded()
	var queue waiter.Queue
	endpoint, failure := request.CreateEndpoint(&queue)
	if request.Complete(failure != nil); failure != nil {
		return
	}
	endpoint.SocketOptions().SetKeepAlive(true)
	near := gonet.NewTCPConn(&queue, endpoint)
	defer near.Close()
	if far == nil {
		p.serveDNSStream(near, from)
		return
	}
	// A reset is passed on, so that the other side cannot take a part for the whole.
	var download sync.WaitGroup
	download.Go(func() {
		if pass(near, far) != nil || near.CloseWrite() != nil {
			endpoint.Abort()
		}
	})
	if tcpConn := far.(*net.TCPConn); pass(far, near) != nil || tcpConn.CloseWrite() != nil {
		_ = tcpConn.SetLinger(0) // it may be closed already
		far.Close()
	}
	uploaded()
	download.Wait()
}

func pass(to io.Writer, from io.Reader) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 2*mtu))
	return err
}

func (p *pod) forwardUDP(request *udp.ForwarderRequest, from *plug, to netip.AddrPort, flows *atomic.Int32) {
	var queue waiter.Queue
	endpoint, failure := request.CreateEndpoint(&queue)
	if failure != nil {
		return
	}
	endpoint.SocketOptions().SetReceiveBufferSize(window, true)
	near := gonet.NewUDPConn(&queue, endpoint)
	flows.Add(1)
	go func() {
		defer flows.Add(-1)
		defer near.Close()
		if !to.IsValid() {
			p.serveDNSDatagrams(near, from)
			return
		}
		far, err := net.Dial("udp4", to.String())
		if err != nil {
			return
		}
		defer far.Close()
		idle := time.AfterFunc(flowLife, func() { near.Close() })
		defer idle.Stop()
		go passDatagrams(near, far, idle)
		passDatagrams(far, near, idle)
	}()
}

func passDatagrams(to, from net.Conn, idle *time.Timer) {
	for datagram := make([]byte, 1<<16); ; {
		n, err := from.Read(datagram)
		if errors.Is(err, syscall.ECONNREFUSED) { // about an earlier one
			continue
		} else if err != nil {
			return
		}
		idle.Reset(flowLife)
		_, _ = to.Write(datagram[:n]) // a datagram may be lost
	}
}
