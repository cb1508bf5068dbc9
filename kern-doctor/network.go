package main

import (
	"encoding/binary"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/diagnosis"
	"kern/lib/step"
)

func tryLoopback() (string, error) {
	socket := new(step.Slot)
	loopback, _ := unix.NewIfreq("lo") // fails only for a long name
	loopback.SetUint16(unix.IFF_UP)
	t := newTrial(diagnosis.Other, keeperNamespaces)
	t.ownNetwork()
	t.Add("bring up loopback", unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM, 0).Into(socket)
	t.Add("bring up loopback", unix.SYS_IOCTL, socket, unix.SIOCSIFFLAGS, loopback)
	return "brought it up in a new network namespace", t.run()
}

// A link is a kind of network device, with the kernel's option for it.
type link struct{ kind, option string }

func (k link) try() (string, error) {
	what, socket, request := "create a "+k.kind+" device", new(step.Slot), k.request()
	var answer struct {
		unix.NlMsghdr
		unix.NlMsgerr
	}
	t := newTrial(diagnosis.Other, keeperNamespaces)
	t.ownNetwork()
	t.Add(what, unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE).Into(socket)
	t.Add(what, unix.SYS_WRITE, socket, request, len(request))
	t.Add(what, unix.SYS_READ, socket, &answer, binary.Size(answer))
	if err := t.run(); err != nil {
		return "", err
	}
	switch errno := unix.Errno(-answer.Error); errno {
	case 0:
		return "created one in a new network namespace", nil
	case unix.EOPNOTSUPP:
		return "", fmt.Errorf("cannot %s: %w; %s", what, errno, diagnosis.Module(k.kind, k.option))
	default:
		return "", diagnosis.Explain(diagnosis.Other, fmt.Errorf("cannot %s: %w", what, errno))
	}
}

// request asks for a device that is up. The kernel chooses its name, and that of a veth's peer.
func (k link) request() []byte {
	body := slices.Concat(
		encode(unix.IfInfomsg{Flags: unix.IFF_UP, Change: unix.IFF_UP}),
		attribute(unix.IFLA_LINKINFO, attribute(unix.IFLA_INFO_KIND, []byte(k.kind))))
	return append(encode(unix.NlMsghdr{
		Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: unix.RTM_NEWLINK,
		Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE | unix.NLM_F_EXCL,
	}), body...)
}

func attribute(kind uint16, value []byte) []byte {
	padding := make([]byte, -len(value)&(unix.RTA_ALIGNTO-1))
	return slices.Concat(encode(unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind}), value, padding)
}

func encode(header any) []byte {
	encoded, _ := binary.Append(nil, binary.NativeEndian, header) // fails only for a type of no fixed size
	return encoded
}
