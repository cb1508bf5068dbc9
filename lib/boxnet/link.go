package boxnet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/sibling"
	"kern/lib/state"
	"kern/lib/step"
)

// A box sends kern-net one Request, with its network namespace, and gets one
// Answer; for a pod with Shared the namespaces travel the other way. Later messages are lines for the user. It is a member until it hangs up.
// After a Visit, the caller may send a name as JSON, and gets its addresses.

// A Request asks for a place on a pod's networks.
type Request struct {
	boxspec.Net
	Names       []string
	NameServers []string // none for the host's
	ReachesHost bool

	State   state.Dir // where its other pods are
	Devices int       // that it has from those, on a Visit
}

// An Answer has the box's addresses, first those in its own pod, in the order of its attachments.
type Answer struct {
	Error      string
	Addresses  []netip.Addr
	NameServer netip.Addr

	Namespaces []int `json:"-"` // of a pod with Shared: its user and its network namespace
}

const (
	// SocketFD is kern-net's: a pod's listener, or the connection of a single box.
	SocketFD = 3
	// MaxMessage bounds a request.
	MaxMessage = 128 << 10
)

// A Link is a box's connection to kern-net.
type Link struct {
	pod     Pod
	dir     string
	request Request

	socket int
	stderr int        // of kern-net, if this link started it; else 0
	mu     sync.Mutex // for reading the socket
}

// Open starts kern-net unless the box's pod has one, and does not wait for it.
func Open(spec *boxspec.Spec) (l *Link, err error) {
	l = &Link{request: Request{
		Net: *spec.Net, Names: append([]string{spec.Name, spec.Hostname, spec.ID}, spec.Net.Aliases...), NameServers: spec.DNS,
		ReachesHost: spec.ReachesHost(),
	}}
	if spec.Net.Pod == "" {
		l.pod, _ = NewPod("", nil) // with nothing to check
		return l, l.connectAlone()
	}
	dir, err := state.Open()
	if err != nil {
		return nil, err
	}
	if l.pod, err = Read(dir, spec.Net.Pod); err != nil {
		return nil, err
	}
	if l.pod.Shared != spec.Net.Shared {
		return nil, fmt.Errorf("pod %s has been replaced by one of another kind; create the box again", l.pod.Name)
	}
	l.dir, l.request.State = dir.Path(podsDir, l.pod.Name), dir
	return l, l.connectToPod()
}

// Visit gives a box's network namespace devices in a further pod, until the socket is closed.
func Visit(dir state.Dir, pod Pod, request Request, namespace int) (socket *os.File, answer Answer, err error) {
	l := &Link{pod: pod, dir: dir.Path(podsDir, pod.Name), request: request}
	defer l.Close()
	if err = l.connectToPod(); err == nil {
		answer, err = l.Attach(namespace)
	}
	if err == nil {
		socket, l.socket = os.NewFile(uintptr(l.socket), pod.Name), 0
	}
	return socket, answer, err
}

const socketKind = unix.SOCK_SEQPACKET | unix.SOCK_CLOEXEC

func (l *Link) connectAlone() error {
	ends, err := unix.Socketpair(unix.AF_UNIX, socketKind, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(ends[1])
	l.socket = ends[0]
	return l.startHelper(ends[1])
}

func (l *Link) connectToPod() error {
	folder, err := state.OpenLocked(l.dir, unix.LOCK_EX)
	if err != nil {
		return fmt.Errorf("pod %s: %w", l.pod.Name, err)
	}
	defer unix.Close(folder)
	defer unix.Flock(folder, unix.LOCK_UN) // a new process may have the descriptor too
	// Through the descriptor, since a socket's path may have only 107 bytes.
	address := &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(folder) + "/" + socketFile}
	if l.socket, err = unix.Socket(unix.AF_UNIX, socketKind, 0); err != nil || unix.Connect(l.socket, address) == nil {
		return os.NewSyscallError("socket", err)
	}
	_ = unix.Unlinkat(folder, socketFile, 0) // of the last helper, if there was one
	listener, err := unix.Socket(unix.AF_UNIX, socketKind, 0)
	if err == nil {
		defer unix.Close(listener)
		err = errors.Join(unix.Bind(listener, address), unix.Listen(listener, 1024), unix.Connect(l.socket, address))
	}
	if err != nil {
		return fmt.Errorf("cannot open the socket of pod %s: %w", l.pod.Name, err)
	}
	return l.startHelper(listener)
}

func (l *Link) startHelper(socket int) error {
	path, err := sibling.Find("kern-net")
	if err != nil {
		return err
	}
	// Above the numbers that they are to get.
	if socket, err = unix.FcntlInt(uintptr(socket), unix.F_DUPFD_CLOEXEC, SocketFD+1); err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	defer unix.Close(socket)
	if l.stderr, err = unix.MemfdCreate("kern-net", unix.MFD_CLOEXEC); err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	pod, _ := json.Marshal(l.pod) // of plain values
	helper := step.NewList(10, false)
	helper.Add("", unix.SYS_SETSID)
	helper.Add("", unix.SYS_CHDIR, "/")
	for number := range SocketFD {
		helper.Add("", unix.SYS_DUP3, l.stderr, number, 0)
	}
	helper.Add("", unix.SYS_DUP3, socket, SocketFD, 0)
	helper.Add("", unix.SYS_CLOSE_RANGE, SocketFD+1, math.MaxInt32, 0)
	helper.UnblockSignals()
	helper.Add("", unix.SYS_EXECVE, path, helper.Strings([]string{path, string(pod)}), helper.Strings(nil))
	return helper.Detach("start kern-net")
}

// Attach gives a network namespace its devices, or with none asks for the pod's.
func (l *Link) Attach(namespace ...int) (answer Answer, err error) {
	request, _ := json.Marshal(l.request) // of plain values
	if len(request) > MaxMessage {
		return answer, errors.New("the box's aliases and --egress-allow come to more than 128 KiB; use patterns such as *.example.org")
	}
	buffer, control := make([]byte, 4096), make([]byte, unix.CmsgSpace(8))
	for range 10 {
		_ = unix.Sendmsg(l.socket, request, unix.UnixRights(namespace...), nil, unix.MSG_NOSIGNAL) // reading tells of a failure
		step.Poll([]unix.PollFd{{Fd: int32(l.socket), Events: unix.POLLIN}})
		if n, controlSize, _, _, _ := unix.Recvmsg(l.socket, buffer, control, unix.MSG_CMSG_CLOEXEC); n > 0 {
			answer.Namespaces = Rights(control[:controlSize])
			if err := json.Unmarshal(buffer[:n], &answer); err != nil || answer.Error == "" {
				return answer, err
			}
			return answer, errors.New(answer.Error)
		} else if l.stderr != 0 {
			break
		}
		// The pod's helper was just leaving with its last member.
		unix.Close(l.socket)
		if err := l.connectToPod(); err != nil {
			return answer, err
		}
	}
	return answer, l.failure()
}

// Rights returns the descriptors in a control message.
func Rights(control []byte) (fds []int) {
	if parts, _ := unix.ParseSocketControlMessage(control); len(parts) == 1 {
		fds, _ = unix.ParseUnixRights(&parts[0])
	}
	return fds
}

func (l *Link) failure() error {
	said := make([]byte, 512)
	n := 0
	if l.stderr != 0 {
		n, _ = unix.Pread(l.stderr, said, 0)
	}
	first, _, _ := bytes.Cut(bytes.TrimPrefix(said[:max(n, 0)], []byte("kern: ")), []byte{'\n'})
	return errors.New("kern-net, the box's network, has ended: " + cmp.Or(string(first), "it gave no reason, so it may have been killed"))
}

// FD can be read when Drain has something to do.
func (l *Link) FD() int { return l.socket }

// Drain passes on the lines that are waiting. The error is for a kern-net that has ended.
func (l *Link) Drain(notify func(line string)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := make([]byte, 1024); ; {
		n, _, err := unix.Recvfrom(l.socket, line, unix.MSG_DONTWAIT)
		if err == unix.EAGAIN {
			return nil
		} else if n <= 0 {
			return l.failure()
		}
		notify(string(line[:n]))
	}
}

// Close leaves the network. It may be called after Open has failed.
func (l *Link) Close() {
	if l == nil {
		return
	}
	for _, fd := range []int{l.socket, l.stderr} {
		if fd > 0 {
			unix.Close(fd)
		}
	}
}
