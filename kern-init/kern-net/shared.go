package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/boxnet"
	"kern/lib/diagnosis"
	"kern/lib/idmap"
	"kern/lib/publish"
	"kern/lib/step"
)

// A commons is the one network namespace of a pod with --shared-net. Each box's user
// namespace is a child of the one that owns it, which is what lets a box in and gives it no rights there.
type commons struct {
	users, network step.Slot
	tenants        map[*member]bool
	whole          *member // that all of them are, to the stack
}

// sharedNameServer is on loopback, so that names work on a kernel with no other device.
var sharedNameServer = netip.AddrFrom4([4]byte{127, 0, 0, 11})

func (p *pod) openCommons() error {
	pool, err := idmap.Available()
	if err != nil {
		return err
	}
	ids := pool.Map(idmap.Owner{}).Unchanged()
	mapped, err := step.NewEvent()
	if err != nil {
		return err
	}
	c, datagrams, streams := &commons{tenants: map[*member]bool{}}, new(step.Slot), new(step.Slot)
	const what = "set up the pod's network namespace"
	l := step.NewList(32, false)
	l.Add(what, unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, int(unix.SIGKILL))
	l.Add(what, unix.SYS_UNSHARE, unix.CLONE_NEWNET)
	l.Await(what, mapped)
	c.planSetUp(l, ids)
	giveAddress := publish.PlanAddress(l)
	address := &unix.RawSockaddrInet4{Family: unix.AF_INET, Port: networkOrder(dnsPort), Addr: sharedNameServer.As4()}
	for kind, socket := range map[int]*step.Slot{unix.SOCK_DGRAM: datagrams, unix.SOCK_STREAM: streams} {
		l.Add(what, unix.SYS_SOCKET, unix.AF_INET, kind|unix.SOCK_CLOEXEC, 0).Into(socket)
		l.Add(what, unix.SYS_BIND, socket, address, unix.SizeofSockaddrInet4)
	}
	l.Add(what, unix.SYS_LISTEN, streams, 128)

	pid, pidfd, err := l.Start(unix.CLONE_NEWUSER | unix.CLONE_FILES)
	if err != nil {
		return diagnosis.Explain(diagnosis.UserNamespace, err)
	}
	if err := ids.Start(pid)(); err != nil {
		return errors.Join(l.Err(), diagnosis.Explain(diagnosis.IDMaps, err))
	}
	_ = mapped.Raise() // an eventfd that is far from full
	if _, err := step.Reap(pid, pidfd); err != nil || l.Err() != nil {
		return diagnosis.Explain(diagnosis.Other, errors.Join(err, l.Err()))
	}
	if err := giveAddress(); err != nil {
		return err
	}
	p.commons = c
	if c.whole, err = p.join(boxnet.Request{}, int(c.network), nil); err != nil {
		return fmt.Errorf("%w (a pod with --no-outbound needs no device)", err)
	}
	return p.serveCommonsDNS(int(*datagrams), int(*streams), c.whole.plugs[0])
}

func (c *commons) planSetUp(l *step.List, ids idmap.Map) {
	const what = "set up the pod's network namespace"
	l.Add(what, unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/ns/user", unix.O_CLOEXEC).Into(&c.users)
	l.Add(what, unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/ns/net", unix.O_CLOEXEC).Into(&c.network)
	l.RaiseLoopback()
	for name, value := range map[string]string{"ip_unprivileged_port_start": "0", "ping_group_range": ids.GIDs.PingRange(ids.Caller.GID)} {
		l.WriteFile(what, unix.AT_FDCWD, "/proc/sys/net/ipv4/"+name, 0, 0, value)
	}
}

func (p *pod) serveCommonsDNS(datagrams, streams int, from *plug) error {
	packets, packetsErr := net.FilePacketConn(os.NewFile(uintptr(datagrams), "DNS"))
	listener, listenerErr := net.FileListener(os.NewFile(uintptr(streams), "DNS"))
	if err := errors.Join(packetsErr, listenerErr); err != nil {
		return err
	}
	go func() {
		for query := make([]byte, maxQuery); ; {
			if n, client, err := packets.ReadFrom(query); err == nil {
				p.answerLater(query[:n], from, func(reply []byte) { _, _ = packets.WriteTo(reply, client) }) // a datagram may be lost
			}
		}
	}()
	go func() {
		for {
			asking <- struct{}{}
			conn, err := listener.Accept()
			go func() {
				if err == nil {
					p.serveDNSStream(conn, from)
					conn.Close()
				}
				<-asking
			}()
		}
	}()
	return nil
}

// lodge hands a box the namespaces, and keeps its names until it hangs up.
func (p *pod) lodge(request boxnet.Request, conn *net.UnixConn) {
	tenant, c := p.newMember(request), p.commons
	p.mu.Lock()
	c.tenants[tenant] = true
	p.mu.Unlock()
	answer, _ := json.Marshal(boxnet.Answer{NameServer: sharedNameServer}) // of plain values
	if _, _, err := conn.WriteMsgUnix(answer, unix.UnixRights(int(c.users), int(c.network)), nil); err == nil {
		_, _ = conn.Read(make([]byte, 1))
	}
	p.mu.Lock()
	delete(c.tenants, tenant)
	p.mu.Unlock()
	c.whole.awaitLastWords()
}

// find is pod.find, under its lock.
func (c *commons) find(name string) []netip.Addr {
	for tenant := range c.tenants {
		if slices.Contains(tenant.names, name) {
			return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
		}
	}
	return nil
}
