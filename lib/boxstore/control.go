package boxstore

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"golang.org/x/sys/unix"
)

// controlSocket is where the supervisor of a detached box takes requests, one to a connection.
const controlSocket = "control"

// A Request is the one byte that a client sends. The supervisor answers with the same byte.
type Request byte

// The requests.
const (
	// StayDown cancels the restart policy until the box is next started.
	StayDown Request = 's'
	// ShareInput is answered with a descriptor that writes to the box's stdin or terminal.
	ShareInput Request = 'i'
)

// controlAddress goes through the folder's descriptor, since a socket's path may have only 107 bytes.
func controlAddress(folderFD int) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(folderFD) + "/" + controlSocket}
}

// Listen opens the control socket.
func (h *Hold) Listen() (int, error) {
	_ = unix.Unlinkat(h.FolderFD, controlSocket, 0) // of the last run, if there was one
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err == nil {
		err = errors.Join(unix.Bind(fd, controlAddress(h.FolderFD)), unix.Listen(fd, 128))
	}
	if err != nil {
		return -1, fmt.Errorf("cannot open the box's control socket in %s: %w", h.Dir, err)
	}
	return fd, nil
}

// Serve answers the requests that are waiting. handle returns a descriptor to send along, or -1.
func Serve(listener int, handle func(Request) (fd int)) {
	for {
		client, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if err != nil {
			return
		}
		// A client that was stopped between connecting and asking must not stall the box's log for long.
		_ = unix.SetsockoptTimeval(client, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 2})
		request := make([]byte, 1)
		if n, _ := readRetrying(client, request); n == 1 {
			var rights []byte
			if fd := handle(Request(request[0])); fd >= 0 {
				rights = unix.UnixRights(fd)
			}
			_ = unix.Sendmsg(client, request, rights, nil, unix.MSG_NOSIGNAL) // the client may have gone
		}
		unix.Close(client)
	}
}

func readRetrying(fd int, buffer []byte) (n int, err error) {
	for err = unix.EINTR; err == unix.EINTR; {
		n, err = unix.Read(fd, buffer)
	}
	return n, err
}

// Ask makes a request of the box's supervisor, and returns the descriptor in the answer, or -1.
func (b *Box) Ask(request Request) (fd int, err error) {
	if err := b.AwaitStart(); err != nil {
		return -1, err
	}
	fd, err = b.ask(request)
	if err != nil && b.Refresh() == nil && (!b.Status.Alive() || err == io.EOF || err == unix.ECONNRESET || err == unix.ECONNREFUSED || err == unix.EPIPE) {
		return -1, b.NotRunning()
	} else if err != nil {
		return -1, fmt.Errorf("cannot reach the supervisor of box %s: %w", b.Name, err)
	}
	return fd, b.Refresh()
}

func (b *Box) ask(request Request) (int, error) {
	folder, err := unix.Open(b.Dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(folder)
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(socket)
	if err := unix.Connect(socket, controlAddress(folder)); err != nil {
		return -1, err
	}
	message, control := []byte{byte(request)}, make([]byte, unix.CmsgSpace(4))
	if err := unix.Sendmsg(socket, message, nil, nil, unix.MSG_NOSIGNAL); err != nil {
		return -1, err
	}
	n, controlLength, _, _, err := unix.Recvmsg(socket, message, control, unix.MSG_CMSG_CLOEXEC)
	if err == nil && n == 0 {
		err = io.EOF
	}
	if err != nil || controlLength == 0 {
		return -1, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlLength])
	if err != nil {
		return -1, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return -1, err
	}
	return fds[0], nil
}
