package publish

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// An end is one of a connection's two sockets.
type end struct {
	fd      int
	peer    *end
	pending []byte // to be written here; the peer is not read meanwhile
	drained bool   // nothing more will be read here
	broken  bool   // a write here has failed
	events  uint32 // that epoll watches for
}

func (p *Publisher) accept(l listener) {
	client, _, err := unix.Accept4(l.fd, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
	if err != nil {
		return
	}
	inner := -1
	if p.spareFDs >= 2 {
		inner, _ = p.inside.dial(unix.SOCK_STREAM, l.boxPort)
	}
	if inner < 0 { // too many clients, or the box is between runs
		resetOnClose(client)
		unix.Close(client)
		return
	}
	outside := &end{fd: client, events: unix.EPOLLIN}
	inside := &end{fd: inner, events: unix.EPOLLIN, peer: outside}
	outside.peer, p.ends[inside], p.spareFDs = inside, true, p.spareFDs-2
	for _, e := range []*end{inside, outside} {
		if p.watch(e.fd, func(events uint32) { p.carry(e, events) }) != nil {
			p.hangUp(e, true)
			return
		}
	}
}

func resetOnClose(fd int) {
	_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // of an open socket
}

func (p *Publisher) carry(e *end, events uint32) {
	if e.pending != nil {
		e.send(e.pending, false)
	}
	if events&^unix.EPOLLOUT != 0 && e.wantsReading() {
		switch n, err := unix.Read(e.fd, p.buffer); {
		case n > 0:
			e.peer.send(p.buffer[:n], true)
		case n == 0 && !e.broken:
			e.drained = true
			_ = unix.Shutdown(e.peer.fd, unix.SHUT_WR) // reading the peer will tell if it has gone
		case err != unix.EAGAIN && err != unix.EINTR:
			p.hangUp(e, true) // so that the other side cannot take a part for the whole
			return
		}
	}
	if e.drained && e.peer.drained && e.pending == nil && e.peer.pending == nil {
		p.hangUp(e, false)
	} else if p.rewatch(e) != nil || p.rewatch(e.peer) != nil {
		p.hangUp(e, true)
	}
}

func (e *end) wantsReading() bool { return !e.drained && e.peer.pending == nil }

// send writes what the socket will take and keeps the rest, a copy of it if data is borrowed.
func (e *end) send(data []byte, borrowed bool) {
	n, err := unix.SendmsgN(e.fd, data, nil, nil, unix.MSG_NOSIGNAL)
	switch e.pending = nil; {
	case err != nil && err != unix.EAGAIN && err != unix.EINTR:
		// It takes no more, but may have answered first. The write has used up the error that a read would have met.
		e.peer.drained, e.broken = true, true
	case n < len(data) && borrowed:
		e.pending = bytes.Clone(data[n:])
	case n < len(data):
		e.pending = data[n:]
	}
}

// rewatch takes a socket that nothing is wanted of out of epoll, which would report its hang-up for ever.
func (p *Publisher) rewatch(e *end) error {
	var events uint32
	if e.wantsReading() {
		events |= unix.EPOLLIN
	}
	if e.pending != nil {
		events |= unix.EPOLLOUT
	}
	operation := unix.EPOLL_CTL_MOD
	switch {
	case events == e.events:
		return nil
	case events == 0:
		operation = unix.EPOLL_CTL_DEL
	case e.events == 0:
		operation = unix.EPOLL_CTL_ADD
	}
	e.events = events
	return p.control(operation, e.fd, events)
}

func (p *Publisher) hangUp(e *end, reset bool) {
	for _, side := range []*end{e, e.peer} {
		if reset {
			resetOnClose(side.fd)
		}
		delete(p.ends, side)
		p.release(side.fd)
	}
}

// finish ends each connection whose last words from the box are on their way, or if late every one. It reports whether none is left.
func (p *Publisher) finish(late bool) bool {
	for inside := range p.ends {
		if told := inside.drained && inside.peer.pending == nil; told || late {
			p.hangUp(inside, !told)
		}
	}
	return len(p.ends) == 0
}
