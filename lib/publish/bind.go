// Package publish carries connections and datagrams from ports of the host into
// a box. One thread of the supervisor serves them all, and the box never holds a socket of the host.
package publish

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/step"
)

// A listener is one bound socket of the host.
type listener struct {
	fd      int
	boxPort int
	udp     bool
}

// Bind takes the ports, and fills in those that were left to be chosen.
// With no ports it returns nil, which publishes nothing.
func Bind(ports []boxspec.Port) (*Publisher, error) {
	if len(ports) == 0 {
		return nil, nil
	}
	p := &Publisher{spareFDs: step.RaiseFileLimit() - reservedFDs}
	for i := range ports {
		for offset := range ports[i].Count {
			if err := p.bind(&ports[i], offset); err != nil {
				p.closeListeners()
				return nil, explain(err, ports[:i+1], offset)
			}
		}
	}
	return p, nil
}

// reservedFDs are left for all else that a supervisor does, however many clients come.
const reservedFDs = 384

// choiceTries is how often a port that the kernel chose for IPv4 may turn out to be taken for IPv6.
const choiceTries = 16

func (p *Publisher) bind(port *boxspec.Port, offset int) error {
	udp := port.Protocol == boxspec.UDP
	for try := 1; ; try++ {
		if p.spareFDs < 4 {
			return unix.EMFILE
		}
		address, _ := netip.ParseAddr(port.HostAddress()) // ParsePort wrote it
		fd, number, err := listen(address, port.Host+offset, udp)
		if err != nil {
			return err
		}
		fds := []int{fd}
		// Many clients try ::1 first for "localhost", and must not reach a stranger there.
		if port.Address == "" {
			if twin, _, err := listen(netip.IPv6Loopback(), number, udp); err == nil {
				fds = append(fds, twin)
			} else if err != unix.EAFNOSUPPORT && err != unix.EADDRNOTAVAIL {
				if unix.Close(fd); port.Host == 0 && try < choiceTries {
					continue
				}
				return err
			}
		}
		for _, fd := range fds {
			p.listeners = append(p.listeners, listener{fd, port.Box + offset, udp})
		}
		port.Host, p.spareFDs = number-offset, p.spareFDs-len(fds)
		return nil
	}
}

func listen(address netip.Addr, port int, udp bool) (fd, bound int, err error) {
	type option struct{ level, name int }
	var options []option
	var name unix.Sockaddr
	family, tellDestination := unix.AF_INET, option{unix.IPPROTO_IP, unix.IP_PKTINFO}
	if address.Is4() {
		name = &unix.SockaddrInet4{Port: port, Addr: address.As4()}
	} else {
		family, name, tellDestination = unix.AF_INET6, &unix.SockaddrInet6{Port: port, Addr: address.As16()}, option{unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO}
		options = append(options, option{unix.IPPROTO_IPV6, unix.IPV6_V6ONLY})
	}
	kind := unix.SOCK_DGRAM
	if udp {
		options = append(options, tellDestination)
	} else { // accepted sockets inherit these
		kind = unix.SOCK_STREAM
		options = append(options, option{unix.SOL_SOCKET, unix.SO_REUSEADDR}, option{unix.IPPROTO_TCP, unix.TCP_NODELAY}, option{unix.SOL_SOCKET, unix.SO_KEEPALIVE})
	}
	if fd, err = unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
		return -1, 0, err
	}
	for _, o := range options {
		if err == nil {
			err = unix.SetsockoptInt(fd, o.level, o.name, 1)
		}
	}
	if err == nil {
		err = unix.Bind(fd, name)
	}
	if err == nil && !udp {
		err = unix.Listen(fd, math.MaxInt32) // the kernel lowers it to somaxconn
	}
	if err == nil {
		name, err = unix.Getsockname(fd)
	}
	if err != nil {
		unix.Close(fd)
		return -1, 0, err
	}
	return fd, int(addrPort(name).Port()), nil
}

func addrPort(name unix.Sockaddr) netip.AddrPort {
	if v4, is4 := name.(*unix.SockaddrInet4); is4 {
		return netip.AddrPortFrom(netip.AddrFrom4(v4.Addr), uint16(v4.Port))
	}
	v6 := name.(*unix.SockaddrInet6)
	return netip.AddrPortFrom(netip.AddrFrom16(v6.Addr), uint16(v6.Port))
}

// explain is for a failure at an offset into the last of ports.
func explain(err error, ports []boxspec.Port, offset int) error {
	port := ports[len(ports)-1]
	number := port.Host + offset
	clashes := func(other boxspec.Port) bool { return other.Clashes(port, number) }
	cause := err.Error()
	switch {
	case errors.Is(err, unix.EADDRINUSE) && slices.ContainsFunc(ports[:len(ports)-1], clashes):
		cause = "an earlier -p has it; give each host port once"
	case errors.Is(err, unix.EADDRINUSE):
		cause = fmt.Sprintf("another program has it ('ss -lnp sport = :%d' may name it); choose another host port", number)
		var boxes []*boxstore.Box
		if store, err := boxstore.Open(); err == nil {
			boxes, _ = store.List() // a damaged one cannot be named
		}
		for _, box := range boxes {
			if (box.Status.HasWorkload() || box.Status.State == boxstore.Restarting) && slices.ContainsFunc(box.Spec.Ports, clashes) {
				cause = "box " + box.Name + " has it; stop that, or choose another host port"
			}
		}
	case errors.Is(err, unix.EACCES):
		cause = fmt.Sprintf("only root may bind so low a port; choose one from 1024 up, or set the sysctl net.ipv4.ip_unprivileged_port_start=%d", number)
	case errors.Is(err, unix.EADDRNOTAVAIL):
		cause = "this host has no such address"
	case errors.Is(err, unix.EMFILE):
		cause = "each port takes a descriptor or two, and you may open no more; publish fewer, or raise 'ulimit -Hn'"
	}
	return fmt.Errorf("cannot publish %s port %d on %s: %s", port.Protocol, number, port.HostAddress(), cause)
}
