package publish

import (
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// A flow is one client of a UDP port. It has a socket of its own in the box, by which replies find it.
type flow struct {
	flowKey
	fd       int
	client   unix.Sockaddr
	source   []byte // the control message that sends a reply from the address that the client wrote to
	lastUsed time.Time
}

type flowKey struct {
	listener    int
	from        netip.AddrPort
	destination string
}

const (
	flowLife = 3 * time.Minute // without a datagram either way
	maxFlows = 4096
)

func (p *Publisher) receive(l listener) {
	var control [64]byte
	n, controlSize, _, client, err := unix.Recvmsg(l.fd, p.buffer, control[:], 0)
	if err != nil {
		return
	}
	key := flowKey{l.fd, addrPort(client), string(control[:controlSize])}
	f := p.flows[key]
	if f == nil {
		if f = p.newFlow(key, l.boxPort, client); f == nil {
			return
		}
	}
	f.lastUsed = time.Now()
	// An error here may be about an earlier datagram, that came before the box listened.
	if _, err := unix.Write(f.fd, p.buffer[:n]); err == unix.ECONNREFUSED {
		_, _ = unix.Write(f.fd, p.buffer[:n]) // a datagram may be lost
	}
}

func (p *Publisher) newFlow(key flowKey, boxPort int, client unix.Sockaddr) *flow {
	if len(p.flows) >= maxFlows || p.spareFDs < 1 {
		var oldest *flow
		for _, f := range p.flows {
			if oldest == nil || f.lastUsed.Before(oldest.lastUsed) {
				oldest = f
			}
		}
		if oldest == nil {
			return nil
		}
		p.drop(oldest)
	}
	fd, err := p.inside.dial(unix.SOCK_DGRAM, boxPort)
	if err != nil {
		return nil
	}
	f := &flow{flowKey: key, fd: fd, client: client, source: []byte(key.destination)}
	if key.from.Addr().Is4() && len(f.source) >= unix.CmsgLen(4) {
		clear(f.source[unix.CmsgLen(0):][:4]) // the interface, which the reply's route is to decide
	}
	p.flows[key], p.spareFDs = f, p.spareFDs-1
	if p.watch(fd, func(uint32) { p.reply(f) }) != nil {
		p.drop(f)
		return nil
	}
	return f
}

func (p *Publisher) reply(f *flow) {
	if n, err := unix.Read(f.fd, p.buffer); err == nil {
		f.lastUsed = time.Now()
		_ = unix.Sendmsg(f.listener, p.buffer[:n], f.source, f.client, 0) // a datagram may be lost
	}
}

func (p *Publisher) drop(f *flow) {
	delete(p.flows, f.flowKey)
	p.release(f.fd)
}

// dropIdleFlows returns the time until it should be called again.
func (p *Publisher) dropIdleFlows() time.Duration {
	if time.Since(p.sweptAt) >= flowLife {
		p.sweptAt = time.Now()
		for _, f := range p.flows {
			if p.sweptAt.Sub(f.lastUsed) >= flowLife {
				p.drop(f)
			}
		}
	}
	return flowLife - time.Since(p.sweptAt)
}
