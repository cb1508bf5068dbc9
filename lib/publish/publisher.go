package publish

import (
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/step"
)

// A Publisher holds a box's ports, over all its runs. Its methods are for one goroutine; the rest is its loop's.
type Publisher struct {
	listeners []listener
	spareFDs  int

	orders  chan func()
	ordered step.Event
	closed  chan struct{}

	epoll    int
	handlers map[int32]func(events uint32)
	buffer   []byte
	inside   *network // of the last run
	ends     map[*end]bool
	flows    map[flowKey]*flow
	sweptAt  time.Time
	deadline time.Time // once it is closing
}

// bufferSize holds any datagram. It is also the most that waits here for a connection's slow side.
const bufferSize = 64 << 10

// Attach leads the ports to the network of the box whose PID 1 is pidfd: to the first of its addresses, if it has any.
func (p *Publisher) Attach(spec *boxspec.Spec, pidfd int, addresses []netip.Addr) error {
	if p == nil {
		return nil
	}
	if p.orders == nil {
		if err := p.start(); err != nil {
			return err
		}
	}
	inside, err := openNetwork(pidfd, spec.ForeignNet(), addresses)
	if err == nil {
		p.order(func() { p.leadTo(inside) })
	}
	return err
}

// Unbind frees the ports. Call it before the box is known to have stopped, so that another may take them at once.
func (p *Publisher) Unbind() {
	if p == nil {
		return
	} else if p.orders == nil {
		p.closeListeners()
		return
	}
	done := make(chan struct{})
	p.order(func() {
		p.leadTo(nil)
		p.closeListeners()
		close(done)
	})
	<-done
}

// Close is Unbind, and then gives clients a little while to take what the box has sent them.
func (p *Publisher) Close() {
	if p.Unbind(); p != nil && p.orders != nil {
		p.order(func() { p.deadline = time.Now().Add(lastWords) })
		<-p.closed
	}
}

const lastWords = 5 * time.Second

func (p *Publisher) closeListeners() {
	for _, l := range p.listeners {
		delete(p.handlers, int32(l.fd))
		// A keeper may have a copy for a moment longer.
		_ = unix.Shutdown(l.fd, unix.SHUT_RDWR)
		unix.Close(l.fd)
	}
	p.listeners = nil
}

func (p *Publisher) start() (err error) {
	if p.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	if p.ordered, err = step.NewEvent(); err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	p.handlers, p.ends, p.flows = map[int32]func(uint32){}, map[*end]bool{}, map[flowKey]*flow{}
	p.buffer, p.closed = make([]byte, bufferSize), make(chan struct{})
	orders := make(chan func(), 1)
	err = p.watch(int(p.ordered), func(uint32) {
		_, _ = unix.Read(int(p.ordered), p.buffer[:8])
		for len(orders) > 0 {
			(<-orders)()
		}
	})
	if err == nil {
		p.orders = orders
		go p.loop()
	}
	return err
}

func (p *Publisher) order(do func()) {
	p.orders <- do
	_ = p.ordered.Raise() // an eventfd that is far from full
}

// leadTo starts to serve with the first run, so that a client which came earlier waits and is not turned away.
func (p *Publisher) leadTo(inside *network) {
	for _, flow := range p.flows {
		p.drop(flow)
	}
	if p.inside != nil {
		p.inside.close()
	} else if inside != nil {
		for _, l := range p.listeners {
			serve := p.accept
			if l.udp {
				serve = p.receive
			}
			_ = p.watch(l.fd, func(uint32) { serve(l) }) // fails only for want of kernel memory
		}
	}
	p.inside = inside
}

// watch has handle called whenever fd can be read. A descriptor that was closed
// can leave an event for the next with its number, so a handler takes one as a hint.
func (p *Publisher) watch(fd int, handle func(events uint32)) error {
	p.handlers[int32(fd)] = handle
	return os.NewSyscallError("epoll_ctl", p.control(unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN))
}

func (p *Publisher) control(operation, fd int, events uint32) error {
	return unix.EpollCtl(p.epoll, operation, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

// release closes a client's socket or its counterpart.
func (p *Publisher) release(fd int) {
	_ = p.control(unix.EPOLL_CTL_DEL, fd, 0) // closing would not, while a new process has a copy
	delete(p.handlers, int32(fd))
	unix.Close(fd)
	p.spareFDs++
}

func (p *Publisher) loop() {
	defer close(p.closed)
	events := make([]unix.EpollEvent, 128)
	var poller poller
	for {
		timeout := -1
		if !p.deadline.IsZero() {
			if timeout = int(time.Until(p.deadline).Milliseconds()); p.finish(timeout <= 0) {
				return
			}
		} else if len(p.flows) > 0 {
			timeout = int(p.dropIdleFlows().Milliseconds()) + 1
		}
		n := poller.wait(p.epoll, events, timeout)
		for _, event := range events[:max(n, 0)] {
			if handle := p.handlers[event.Fd]; handle != nil {
				handle(event.Events)
			}
		}
	}
}
