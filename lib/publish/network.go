package publish

import (
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"kern/lib/netlink"
	"kern/lib/step"
)

// Clients reach the box at an address that is not 127.0.0.1, and from another
// such, since servers keep some ports for their own host and trust what comes from it.
var (
	boxAddress    = [4]byte{10, 254, 254, 2}
	clientAddress = [4]byte{10, 254, 254, 1}
)

// A network makes sockets in a box's network namespace. A Go thread cannot join
// that, so a helper does, and makes many at a time in the descriptors that it shares.
type network struct {
	pidfd  int
	target [4]byte
	ready  map[int][]step.Slot // by kind of socket
}

const socketsAtATime = 32

func openNetwork(pidfd int, prepared bool, addresses []netip.Addr) (*network, error) {
	own, err := unix.FcntlInt(uintptr(pidfd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	n := &network{own, boxAddress, map[int][]step.Slot{}}
	if prepared {
		return n, nil
	}
	l := n.enter(8)
	defer l.CloseSlots()
	giveAddress := PlanAddress(l)
	if len(addresses) > 0 {
		n.target, addresses = addresses[0].As4(), addresses[:1]
	}
	if err = l.Run(); err == nil {
		err = giveAddress(addresses...)
	}
	if err != nil && !errors.Is(err, unix.ESRCH) { // a box that has ended already needs none
		n.close()
		return nil, fmt.Errorf("-p: %w", err)
	}
	return n, nil
}

// PlanAddress adds the steps that ready a network namespace for published ports. Call finish once they have run,
// with any address at which clients are to arrive: they may still be reading there when its device has gone.
func PlanAddress(l *step.List) (finish func(targets ...netip.Addr) error) {
	const what, loopback = "give the box an address for its published ports", 1
	socket, setting := new(step.Slot), new(step.Slot)
	// The ioctls set the mask second, and until then a running box would take all of 10.0.0.0/8 for itself.
	l.Add(what, unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE).Into(socket)
	// Else brief connections would use up the ports. The host's /proc may be read-only, as in a container.
	l.Add("", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/sys/net/ipv4/tcp_tw_reuse", unix.O_WRONLY|unix.O_CLOEXEC).Into(setting).TolerateAll().Skipping(1)
	l.Add("", unix.SYS_WRITE, setting, "1", 1).TolerateAll()
	return func(targets ...netip.Addr) error {
		messages := [][]byte{netlink.NewAddress(loopback, netip.PrefixFrom(netip.AddrFrom4(boxAddress), 30))}
		for _, target := range targets {
			messages = append(messages, netlink.NewLocalRoute(loopback, target))
		}
		if err := netlink.Send(int(*socket), messages...); err != nil {
			return fmt.Errorf("cannot %s: %w", what, err)
		}
		return nil
	}
}

func (n *network) enter(steps int) *step.List {
	l := step.NewList(steps+1, false)
	l.Add("join the box's network", unix.SYS_SETNS, n.pidfd, unix.CLONE_NEWUSER|unix.CLONE_NEWNET)
	return l
}

// dial returns a socket that is connected, or connecting, to a port of the box.
func (n *network) dial(kind, port int) (int, error) {
	if len(n.ready[kind]) == 0 {
		slots, l := make([]step.Slot, socketsAtATime), n.enter(socketsAtATime)
		for i := range slots {
			l.Add("open a socket", unix.SYS_SOCKET, unix.AF_INET, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0).Into(&slots[i])
		}
		if err := l.Run(); err != nil {
			l.CloseSlots()
			return -1, err
		}
		n.ready[kind] = slots
	}
	fd := int(n.ready[kind][0])
	n.ready[kind] = n.ready[kind][1:]
	err := unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	if err == nil && kind == unix.SOCK_STREAM {
		err = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	}
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrInet4{Addr: clientAddress})
	}
	if err == nil {
		err = unix.Connect(fd, &unix.SockaddrInet4{Addr: n.target, Port: port})
	}
	if err != nil && err != unix.EINPROGRESS {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (n *network) close() {
	unix.Close(n.pidfd)
	for _, slots := range n.ready {
		for _, fd := range slots {
			unix.Close(int(fd))
		}
	}
}
