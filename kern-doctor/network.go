package main

import (
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"

	"kern/lib/diagnosis"
	"kern/lib/netlink"
	"kern/lib/step"
)

func tryLoopback() (string, error) {
	t := newTrial(diagnosis.Other, keeperNamespaces)
	t.ownNetwork()
	t.RaiseLoopback()
	return "brought it up in a new network namespace", t.run()
}

// A link is a kind of network device, with the kernel's option for it.
type link struct{ kind, option string }

func (k link) try() (string, error) {
	what, socket, request := "create a "+k.kind+" device", new(step.Slot), netlink.NewLink(k.kind, netlink.Link{Up: true}, nil)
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
