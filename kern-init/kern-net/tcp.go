package main

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

const dialTime = 2 * time.Minute

// forwardTCP answers the box only once the far host has, so that a refusal is a real one.
func (p *pod) forwardTCP(request *tcp.ForwarderRequest) {
	from, to, allowed := p.route(request.ID(), "tcp")
	var far *net.TCPConn
	if allowed && to.IsValid() {
		conn, err := (&net.Dialer{Timeout: dialTime}).DialContext(from.member.stay, "tcp4", to.String())
		if allowed = err == nil; allowed {
			far = conn.(*net.TCPConn)
			defer far.Close()
			// Until the box has said all, any end is a reset, that of this process too.
			_ = far.SetLinger(0) // of an open socket
		}
	}
	if !allowed {
		request.Complete(true)
		return
	}
	from.member.uploads.Add(1)
	uploaded := sync.OnceFunc(func() { from.member.uploads.Add(-1) })
	defer uploaded()
	var queue waiter.Queue
	endpoint, failure := request.CreateEndpoint(&queue)
	if request.Complete(failure != nil); failure != nil {
		return
	}
	endpoint.SocketOptions().SetKeepAlive(true)
	near := gonet.NewTCPConn(&queue, endpoint)
	defer near.Close()
	defer context.AfterFunc(from.member.stay, func() {
		if far != nil {
			far.Close()
		}
		endpoint.Abort()
	})()
	if far == nil {
		uploaded()
		p.serveDNSStream(near, from)
	} else {
		carry(endpoint, near, far, uploaded)
	}
}

// carry passes on a reset, so that neither side can take a part for the whole, but only
// after what came before it. A write can use up the error, so an end of file is checked against the state.
func carry(endpoint tcpip.Endpoint, near *gonet.TCPConn, far *net.TCPConn, uploaded func()) {
	var whole atomic.Bool // the upload
	var download sync.WaitGroup
	download.Go(func() {
		switch readErr, writeErr := pass(near, far); {
		case writeErr != nil:
			_ = far.SetWriteDeadline(time.Now().Add(lastWords)) // it may be closed already
		case readErr != nil || isClosed(far) && !whole.Load():
			endpoint.Abort()
		default:
			_ = near.CloseWrite() // the upload tells if the box has gone
		}
	})
	switch readErr, writeErr := pass(far, near); {
	case writeErr != nil:
		_ = near.SetWriteDeadline(time.Now().Add(lastWords)) // it never fails
		defer endpoint.Abort()
	case readErr != nil || tcp.EndpointState(endpoint.State()) == tcp.StateError:
		far.Close()
	default:
		whole.Store(true)
		_, _ = far.SetLinger(-1), far.CloseWrite() // the download tells if the far host has gone
	}
	uploaded()
	download.Wait()
}

func isClosed(conn *net.TCPConn) (closed bool) {
	raw, err := conn.SyscallConn()
	return err != nil || raw.Control(func(fd uintptr) {
		_, err := unix.Getpeername(int(fd))
		closed = err != nil
	}) != nil || closed
}

func pass(to io.Writer, from io.Reader) (readErr, writeErr error) {
	for buffer := make([]byte, 2*mtu); ; {
		n, err := from.Read(buffer)
		if err == io.EOF {
			return nil, nil
		} else if err != nil {
			return err, nil
		} else if _, err := to.Write(buffer[:n]); err != nil {
			return nil, err
		}
	}
}
