package main

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxnet"
	"kern/lib/diagnosis"
	"kern/lib/netlink"
	"kern/lib/step"
)

// A fabric is a network namespace that no process is in, and no box has any right
// over. It has a bridge for each of a pod's networks, and the outer end of each box's veth.
type fabric struct {
	wires   []*wire
	bridged bool // a single namespace needs no bridge

	mu       sync.Mutex
	routing  step.Slot
	lastPort int
}

// mtu is nearly the most that IP can carry, since the stack's cost is by the packet.
const mtu = 65520

// Indexes of devices, clear of those that the kernel makes in every namespace. A veth's
// two ends must differ, or the kernel may take a second to notice that it is up.
const (
	firstInner  = 100
	firstBridge = 500
	firstPort   = 1000
)

func openRouting(l *step.List, socket *step.Slot) {
	l.Add("open a netlink socket", unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE).Into(socket)
}

func newFabric(record boxnet.Pod) (*fabric, error) {
	f := &fabric{bridged: record.Name != "" && !record.Shared, lastPort: firstPort}
	l, sockets := step.NewList(4, false), make([]step.Slot, len(record.Networks))
	l.Add("create the namespaces of the network", unix.SYS_UNSHARE, unix.CLONE_NEWNET)
	openRouting(l, &f.routing)
	for i := range sockets {
		l.Add("open a packet socket", unix.SYS_SOCKET, unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0).Into(&sockets[i])
	}
	if err := l.RunIn(unix.CLONE_NEWUSER); errors.Is(err, unix.EAFNOSUPPORT) {
		return nil, fmt.Errorf("%w; %s", err, diagnosis.Module("af_packet", "CONFIG_PACKET"))
	} else if err != nil {
		return nil, diagnosis.Explain(diagnosis.UserNamespace, err)
	}
	for i, network := range record.Networks {
		w := newWire(network, int(sockets[i]))
		if f.wires = append(f.wires, w); !f.bridged {
			continue
		}
		w.bridge = firstBridge + i
		bridge := netlink.Link{Index: w.bridge, Up: true, MAC: macOf(w.Gateway()), MTU: mtu}
		if err := f.create("bridge", "CONFIG_BRIDGE", bridge, nil); err != nil {
			return nil, err
		} else if err := w.listenOn(w.bridge); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *fabric) create(kind, option string, link netlink.Link, peer *netlink.Link) error {
	err := netlink.Send(int(f.routing), netlink.NewLink(kind, link, peer))
	if err == unix.EOPNOTSUPP {
		return fmt.Errorf("cannot create a %s device: %w; %s", kind, err, diagnosis.Module(kind, option))
	} else if err != nil {
		return fmt.Errorf("cannot create a %s device: %w", kind, err)
	}
	return nil
}

// connect gives a box's network namespace a device for each plug. If it has some already, their pod is its way out.
func (f *fabric) connect(plugs []*plug, namespace, devices int) error {
	l, owner, inside := step.NewList(4, false), new(step.Slot), new(step.Slot)
	defer l.CloseSlots()
	const what = "enter the box's network"
	l.Add(what, unix.SYS_IOCTL, namespace, unix.NS_GET_USERNS).Into(owner)
	l.Add(what, unix.SYS_SETNS, owner, unix.CLONE_NEWUSER)
	l.Add(what, unix.SYS_SETNS, namespace, unix.CLONE_NEWNET)
	openRouting(l, inside)
	if devices+len(plugs) > 1 {
		// A new namespace takes this from the host, and would carry packets between its networks. The host's /proc may be read-only.
		setting := new(step.Slot)
		l.Add("", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/sys/net/ipv4/ip_forward", unix.O_WRONLY|unix.O_CLOEXEC).Into(setting).TolerateAll().Skipping(1)
		l.Add("", unix.SYS_WRITE, setting, "0", 1).TolerateAll()
	}
	if err := l.Run(); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, plug := range plugs {
		f.lastPort++
		w := plug.wire
		outer := netlink.Link{Index: f.lastPort, Name: "port" + strconv.Itoa(f.lastPort), Up: true, MTU: mtu, Master: w.bridge}
		inner := netlink.Link{Index: firstInner + devices + i, Name: "eth" + strconv.Itoa(devices+i), MAC: macOf(plug.address), MTU: mtu, Namespace: namespace}
		if !f.bridged {
			outer.MAC = macOf(w.Gateway())
		}
		if err := f.create("veth", "CONFIG_VETH", outer, &inner); err != nil {
			return err
		}
		plug.port = outer.Index
		setUp := [][]byte{netlink.SetLink(netlink.Link{Index: inner.Index, Up: true}), netlink.NewAddress(inner.Index, netip.PrefixFrom(plug.address, w.Subnet.Bits()))}
		if plug == mainPlug(plugs) && !w.Internal && devices == 0 {
			setUp = append(setUp, netlink.NewDefaultRoute(w.Gateway()))
		}
		err := netlink.Send(int(*inside), setUp...)
		if err == nil && !f.bridged {
			err = w.listenOn(outer.Index)
		}
		if err != nil {
			return fmt.Errorf("cannot set up %s in the box: %w", inner.Name, err)
		}
		f.awaitRunning(outer.Name)
	}
	return nil
}

// awaitRunning spares the box a first packet that is lost, and tried again only after a second.
func (f *fabric) awaitRunning(device string) {
	request, _ := unix.NewIfreq(device) // fails only for a long name
	for until := time.Now().Add(time.Second); time.Now().Before(until); time.Sleep(50 * time.Microsecond) {
		if unix.IoctlIfreq(int(f.routing), unix.SIOCGIFFLAGS, request) != nil || request.Uint16()&unix.IFF_RUNNING != 0 {
			return
		}
	}
}

// disconnect only takes the devices down, which is quick. They go with the box's namespace.
func (f *fabric) disconnect(plugs []*plug) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, plug := range plugs {
		if plug.port != 0 && f.bridged {
			_ = netlink.Send(int(f.routing), netlink.SetLink(netlink.Link{Index: plug.port})) // it may have gone already
		}
	}
}
