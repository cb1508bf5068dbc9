package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"kern/lib/boxnet"
	"kern/lib/boxspec"
)

// A pod is the networks and who is on them.
type pod struct {
	record  boxnet.Pod
	fabric  *fabric
	stack   *stack.Stack
	commons *commons     // with --shared-net
	flows   atomic.Int32 // of UDP

	mu     sync.RWMutex
	plugs  map[netip.Addr]*plug
	latest map[*wire]netip.Addr // given out, so that an address rests before it is used again
}

// A member is one run of a box.
type member struct {
	pod         *pod
	names       []string
	nameServers []string
	plugs       []*plug
	guard       *guard
	links       map[string]string

	visits    []*visit
	elsewhere []netip.Addr                     // its addresses in those
	finders   []func(name string) []netip.Addr // one for each of its pods

	stay    context.Context // its connections and flows end with this
	endStay func()
	uploads atomic.Int32  // connections that may still have something of the box's to pass on
	sent    atomic.Uint32 // datagrams
}

// A plug is a member's place on one network.
type plug struct {
	member  *member
	wire    *wire
	address netip.Addr
	aliases []string
	port    int // the index of its veth's outer end
}

func newPod(record boxnet.Pod) (p *pod, err error) {
	p = &pod{record: record, plugs: map[netip.Addr]*plug{}, latest: map[*wire]netip.Addr{}}
	if p.fabric, err = newFabric(record); err != nil {
		return nil, err
	}
	if err = p.startStack(); err == nil && record.Shared {
		err = p.openCommons()
	}
	return p, err
}

func (p *pod) plugAt(address netip.Addr) *plug {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.plugs[address]
}

func (p *pod) newMember(request boxnet.Request) *member {
	m := &member{pod: p, nameServers: request.NameServers, links: request.Links}
	m.stay, m.endStay = context.WithCancel(context.Background())
	for _, name := range request.Names {
		m.names = append(m.names, strings.ToLower(name))
	}
	return m
}

func (p *pod) join(request boxnet.Request, namespace int, conn net.Conn) (m *member, err error) {
	m = p.newMember(request)
	if m.guard, err = newGuard(request, p.record.Networks, reporter(conn)); err != nil {
		return nil, err
	}
	attachments := attachmentsIn(request, request.Pod)
	if len(attachments) == 0 {
		attachments = []boxspec.Attachment{{Network: p.record.Networks[0].Name}}
	}
	for _, attachment := range attachments {
		err = p.addPlug(m, attachment)
		// The last run of the same box may not quite have left.
		for until := time.Now().Add(lastWords + time.Second); (errors.Is(err, errTaken) || errors.Is(err, errFull)) && time.Now().Before(until); time.Sleep(time.Millisecond) {
			err = p.addPlug(m, attachment)
		}
		if err != nil {
			break
		}
	}
	if err == nil && !(p.record.Shared && p.record.Networks[0].Internal) {
		err = p.fabric.connect(m.plugs, namespace, request.Devices)
	}
	if err == nil {
		err = m.visitOthers(request, namespace, conn)
	}
	if err != nil {
		p.leave(m)
	}
	return m, err
}

var (
	errTaken = errors.New("another box has that address")
	errFull  = errors.New("no free address")
)

func (p *pod) addPlug(m *member, attachment boxspec.Attachment) error {
	i := slices.IndexFunc(p.fabric.wires, func(w *wire) bool { return w.Name == attachment.Network })
	if i < 0 {
		return fmt.Errorf("pod %s has no network %s; 'kern pod ls' lists those that it has", p.record.Name, attachment.Network)
	}
	w := p.fabric.wires[i]
	if slices.ContainsFunc(m.plugs, func(other *plug) bool { return other.wire == w }) {
		return fmt.Errorf("--pod-network %s is given twice", w.Name)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	address, _ := netip.ParseAddr(attachment.Address) // invalid for any
	switch {
	case !address.IsValid():
		if address = p.freeAddress(w); !address.IsValid() {
			return fmt.Errorf("network %s has %w; create the pod with a larger subnet", w.Name, errFull)
		}
	case !w.HasRoomAt(address):
		return fmt.Errorf("--pod-network %s:%s: the address must lie in %s, after the gateway's and before the last", w.Name, address, w.Subnet)
	case p.plugs[address] != nil:
		return fmt.Errorf("--pod-network %s:%s: %w", w.Name, address, errTaken)
	}
	p.plugs[address] = &plug{member: m, wire: w, address: address, aliases: attachment.Aliases}
	m.plugs = append(m.plugs, p.plugs[address])
	return nil
}

// freeAddress goes down from the top of the subnet, since people choose fixed addresses near the bottom.
func (p *pod) freeAddress(w *wire) netip.Addr {
	address := p.latest[w]
	for range 1 << (32 - w.Subnet.Bits()) {
		if address = address.Prev(); !w.HasRoomAt(address) {
			address = w.lastAddress()
		}
		if p.plugs[address] == nil {
			p.latest[w] = address
			return address
		}
	}
	return netip.Addr{}
}

// lastWords is how long what a box has sent may take to get out after its end.
const lastWords = 5 * time.Second

// lull is the silence after which no datagram is taken to be still on its way through the stack.
const lull = 20 * time.Millisecond

func (m *member) awaitLastWords() {
	for until := time.Now().Add(lastWords); time.Now().Before(until); {
		sent := m.sent.Load()
		if time.Sleep(lull); m.uploads.Load() == 0 && m.sent.Load() == sent {
			return
		}
	}
}

func (p *pod) leave(m *member) {
	p.mu.Lock()
	m.names = nil
	for _, plug := range m.plugs {
		plug.aliases = nil
	}
	p.mu.Unlock()
	for _, v := range m.visits {
		v.conn.Close()
	}
	m.awaitLastWords()
	m.endStay()
	p.fabric.disconnect(m.plugs)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, plug := range m.plugs {
		delete(p.plugs, plug.address)
	}
}

func (m *member) answer() boxnet.Answer {
	answer := boxnet.Answer{NameServer: mainPlug(m.plugs).wire.Gateway()}
	for _, plug := range m.plugs {
		answer.Addresses = append(answer.Addresses, plug.address)
	}
	answer.Addresses = append(answer.Addresses, m.elsewhere...)
	return answer
}

// mainPlug is the first that leads out, or else the first.
func mainPlug(plugs []*plug) *plug {
	return plugs[max(0, slices.IndexFunc(plugs, func(p *plug) bool { return !p.wire.Internal }))]
}

// find returns the addresses of the members with a name, on the networks that they share with asker.
func (p *pod) find(name string, asker *member) (addresses []netip.Addr) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.commons != nil {
		return p.commons.find(name)
	}
	found := map[*member]bool{}
	for _, own := range asker.plugs {
		for _, other := range p.plugs {
			if other.wire == own.wire && !found[other.member] && (slices.Contains(other.member.names, name) || slices.Contains(other.aliases, name)) {
				addresses, found[other.member] = append(addresses, other.address), true
			}
		}
	}
	return addresses
}
