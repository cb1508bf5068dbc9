package main

import (
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"
)

const (
	maxFlows = 4096
	flowLife = time.Minute // without a datagram either way
)

// Go permits broadcasts unasked, and only the kernel knows which addresses are those of the host's networks.
var unicast = net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
	controlErr := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BROADCAST, 0) })
	return errors.Join(controlErr, err)
}}

// forwardUDP takes the first datagram of a flow. If it refuses, the stack answers that the port is unreachable.
func (p *pod) forwardUDP(s *stack.Stack, id stack.TransportEndpointID, packet *stack.PacketBuffer) (taken bool) {
	from, to, allowed := p.route(id, "udp")
	if allowed && !to.IsValid() { // with no flow, since a resolver takes a new port for each query
		p.answerLater(packet.Data().AsRange().ToSlice(), from, replier(s, packet.NICID, id))
		return true
	} else if !allowed || p.flows.Load() >= maxFlows {
		return allowed
	}
	far, err := unicast.Dial("udp4", to.String())
	if err != nil {
		return false
	}
	var queue waiter.Queue
	var endpoint tcpip.Endpoint
	var failure tcpip.Error
	udp.NewForwarder(s, func(request *udp.ForwarderRequest) { endpoint, failure = request.CreateEndpoint(&queue) }).HandlePacket(id, packet)
	if failure != nil {
		far.Close()
		return true
	}
	endpoint.SocketOptions().SetReceiveBufferSize(window, true)
	near := gonet.NewUDPConn(&queue, endpoint)
	p.flows.Add(1)
	go func() {
		defer p.flows.Add(-1)
		defer near.Close()
		// Else the next box with this address could inherit the flow, and the rights that opened it.
		defer context.AfterFunc(from.member.stay, func() { near.Close() })()
		defer far.Close()
		idle := time.AfterFunc(flowLife, func() { near.Close() })
		defer idle.Stop()
		go passDatagrams(near, far, func() { idle.Reset(flowLife) })
		passDatagrams(far, near, func() {
			idle.Reset(flowLife)
			from.member.sent.Add(1)
		})
	}()
	return true
}

// replier returns what sends a datagram back to where one came from.
func replier(s *stack.Stack, nic tcpip.NICID, id stack.TransportEndpointID) func(datagram []byte) {
	return func(datagram []byte) {
		route, err := s.FindRoute(nic, id.LocalAddress, id.RemoteAddress, header.IPv4ProtocolNumber, false)
		if err != nil {
			return
		}
		defer route.Release()
		packet := stack.NewPacketBuffer(stack.PacketBufferOptions{
			ReserveHeaderBytes: header.UDPMinimumSize + int(route.MaxHeaderLength()), Payload: buffer.MakeWithData(datagram),
		})
		defer packet.DecRef()
		header.UDP(packet.TransportHeader().Push(header.UDPMinimumSize)).Encode(&header.UDPFields{
			SrcPort: id.LocalPort, DstPort: id.RemotePort, Length: uint16(header.UDPMinimumSize + len(datagram)),
		})
		_ = route.WritePacket(stack.NetworkHeaderParams{Protocol: udp.ProtocolNumber, TTL: route.DefaultTTL()}, packet) // a datagram may be lost
	}
}

func passDatagrams(to, from net.Conn, passing func()) {
	for datagram := make([]byte, 1<<16); ; {
		n, err := from.Read(datagram)
		if _, earlier := errors.AsType[syscall.Errno](err); earlier { // the news that an earlier one did not arrive
			continue
		} else if err != nil {
			return
		}
		passing()
		if _, err := to.Write(datagram[:n]); errors.Is(err, syscall.ECONNREFUSED) { // the same news, and this one was not sent
			_, _ = to.Write(datagram[:n]) // a datagram may be lost
		}
	}
}
