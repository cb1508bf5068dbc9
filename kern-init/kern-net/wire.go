package main

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"kern/lib/boxnet"
)

// A wire is the gateway's end of one network. A packet socket takes no /dev/net/tun.
type wire struct {
	boxnet.Network
	bridge int // its index, or 0
	fd     int
	file   *os.File // the same, for reading
}

func newWire(network boxnet.Network, socket int) *wire {
	return &wire{Network: network, fd: socket, file: os.NewFile(uintptr(socket), network.Name)}
}

func (w *wire) listenOn(device int) error {
	return os.NewSyscallError("listening on the network", errors.Join(
		unix.SetsockoptInt(w.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<20), // the kernel lowers it to rmem_max
		unix.SetsockoptInt(w.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 4<<20),
		unix.SetsockoptInt(w.fd, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1),
		unix.Bind(w.fd, &unix.SockaddrLinklayer{Protocol: networkOrder(unix.ETH_P_ALL), Ifindex: device})))
}

func networkOrder(n uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, n))
}

func (w *wire) lastAddress() netip.Addr {
	first := w.Subnet.Addr().As4()
	last, _ := netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, binary.BigEndian.Uint32(first[:])+1<<(32-w.Subnet.Bits())-2))
	return last
}

// macOf follows from the address, so the gateway need ask nobody.
func macOf(address netip.Addr) []byte { return append([]byte{0x02, 'k'}, address.AsSlice()...) }

func addr(address tcpip.Address) netip.Addr { return netip.AddrFrom4(address.As4()) }

// A port is the stack's one device, which stands for every wire.
type port struct {
	*channel.Endpoint
	pod *pod
}

// carry hands the stack what the members of a network send to the gateway.
func (p port) carry(w *wire) {
	gateway := macOf(w.Gateway())
	for frame := make([]byte, header.EthernetMinimumSize+1<<16); ; {
		n, _ := w.file.Read(frame) // an error is the news that the device is down
		if n < header.EthernetMinimumSize {
			continue
		}
		payload := frame[header.EthernetMinimumSize:n]
		switch header.Ethernet(frame).Type() {
		case header.ARPProtocolNumber:
			w.answerARP(payload)
		case header.IPv4ProtocolNumber:
			if packet := header.IPv4(payload); slices.Equal(frame[:6], gateway) && packet.IsValid(len(payload)) && p.admits(w, packet) {
				buffered := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(payload)})
				p.InjectInbound(header.IPv4ProtocolNumber, buffered)
				buffered.DecRef()
			}
		}
	}
}

// admits keeps from the stack a ping for any other host, which it would answer in that host's name.
func (p port) admits(w *wire, packet header.IPv4) bool {
	sender := p.pod.plugAt(addr(packet.SourceAddress()))
	protocol := packet.TransportProtocol()
	return sender != nil && sender.wire == w &&
		(protocol == header.TCPProtocolNumber || protocol == header.UDPProtocolNumber || addr(packet.DestinationAddress()) == w.Gateway())
}

func (w *wire) answerARP(request header.ARP) {
	if !request.IsValid() || request.Op() != header.ARPRequest || !slices.Equal(request.ProtocolAddressTarget(), w.Gateway().AsSlice()) {
		return
	}
	reply := header.ARP(make([]byte, header.ARPSize))
	reply.SetIPv4OverEthernet()
	reply.SetOp(header.ARPReply)
	copy(reply.HardwareAddressSender(), macOf(w.Gateway()))
	copy(reply.ProtocolAddressSender(), w.Gateway().AsSlice())
	copy(reply.HardwareAddressTarget(), request.HardwareAddressSender())
	copy(reply.ProtocolAddressTarget(), request.ProtocolAddressSender())
	w.send(request.HardwareAddressSender(), header.ARPProtocolNumber, reply)
}

func (w *wire) send(to []byte, protocol tcpip.NetworkProtocolNumber, parts ...[]byte) {
	heading := binary.BigEndian.AppendUint16(slices.Concat(to, macOf(w.Gateway())), uint16(protocol))
	_, _ = unix.Writev(w.fd, append([][]byte{heading}, parts...)) // a packet may be lost
}

// WritePackets sends each packet to the member that it is for.
func (p port) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for _, packet := range packets.AsSlice() {
		if plug := p.pod.plugAt(addr(header.IPv4(packet.NetworkHeader().Slice()).DestinationAddress())); plug != nil {
			plug.wire.send(macOf(plug.address), header.IPv4ProtocolNumber, packet.AsSlices()...)
		}
	}
	return packets.Len(), nil
}
