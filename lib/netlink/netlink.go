// Package netlink writes the few routing messages that kern needs. The usual
// libraries must open their own socket, and a Go thread cannot enter a box's network to do so.
package netlink

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// A Link is a network device, or the part of one that is to change.
type Link struct {
	Index     int
	Name      string
	Up        bool
	MAC       []byte
	MTU       int
	Master    int // the index of its bridge
	Namespace int // a descriptor of the network namespace to create it in
}

func (l Link) encode() []byte {
	header := unix.IfInfomsg{Index: int32(l.Index), Change: unix.IFF_UP}
	if l.Up {
		header.Flags = unix.IFF_UP
	}
	body := encode(header)
	if l.Name != "" {
		body = append(body, attribute(unix.IFLA_IFNAME, []byte(l.Name+"\x00"))...)
	}
	if l.MAC != nil {
		body = append(body, attribute(unix.IFLA_ADDRESS, l.MAC)...)
	}
	for kind, number := range map[uint16]int{unix.IFLA_MTU: l.MTU, unix.IFLA_MASTER: l.Master, unix.IFLA_NET_NS_FD: l.Namespace} {
		if number != 0 {
			body = append(body, attribute(kind, encode(uint32(number)))...)
		}
	}
	return body
}

const create = unix.NLM_F_CREATE | unix.NLM_F_EXCL

// NewLink creates a device of a kind such as "bridge". A veth may be given its peer.
func NewLink(kind string, link Link, peer *Link) []byte {
	const vethPeer = 1
	info := attribute(unix.IFLA_INFO_KIND, []byte(kind))
	if peer != nil {
		info = append(info, attribute(unix.IFLA_INFO_DATA, attribute(vethPeer, peer.encode()))...)
	}
	return message(unix.RTM_NEWLINK, create, link.encode(), attribute(unix.IFLA_LINKINFO, info))
}

// SetLink changes a device.
func SetLink(link Link) []byte { return message(unix.RTM_SETLINK, 0, link.encode()) }

// NewAddress gives a device an IPv4 address.
func NewAddress(index int, address netip.Prefix) []byte {
	header := unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: uint8(address.Bits()), Index: uint32(index)}
	return message(unix.RTM_NEWADDR, create, encode(header), attribute(unix.IFA_LOCAL, address.Addr().AsSlice()))
}

// NewDefaultRoute leads all other IPv4 traffic to a gateway.
func NewDefaultRoute(gateway netip.Addr) []byte {
	header := unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_BOOT, Type: unix.RTN_UNICAST}
	return message(unix.RTM_NEWROUTE, create, encode(header), attribute(unix.RTA_GATEWAY, gateway.AsSlice()))
}

// NewLocalRoute keeps an IPv4 address the namespace's own, through a loopback device, whatever becomes of the device that has it.
func NewLocalRoute(index int, address netip.Addr) []byte {
	header := unix.RtMsg{Family: unix.AF_INET, Dst_len: 32, Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL}
	return message(unix.RTM_NEWROUTE, unix.NLM_F_CREATE|unix.NLM_F_APPEND, encode(header), attribute(unix.RTA_DST, address.AsSlice()), attribute(unix.RTA_OIF, encode(uint32(index))))
}

func message(kind, flags uint16, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(encode(unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | flags}), body...)
}

func attribute(kind uint16, value []byte) []byte {
	padding := make([]byte, -len(value)&(unix.RTA_ALIGNTO-1))
	return slices.Concat(encode(unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind}), value, padding)
}

func encode(value any) []byte {
	encoded, _ := binary.Append(nil, binary.NativeEndian, value) // fails only for a type of no fixed size
	return encoded
}

// Send has the kernel carry out messages in order, until one fails.
func Send(socket int, messages ...[]byte) error {
	for _, message := range messages {
		// With the address given, the kernel goes by the sender's rights and not by those of whoever opened the socket.
		if err := unix.Sendto(socket, message, 0, &unix.SockaddrNetlink{}); err != nil {
			return err
		}
		var answer [unix.SizeofNlMsghdr + 4]byte
		if _, err := unix.Read(socket, answer[:]); err != nil {
			return err
		}
		if errno := -int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])); errno != 0 {
			return unix.Errno(errno)
		}
	}
	return nil
}
