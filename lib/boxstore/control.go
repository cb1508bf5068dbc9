package boxstore

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"golang.org/x/sys/unix"
)

// ControlSocket is where the supervisor of a box takes requests, one to a connection.
const ControlSocket = "control"

// A Request is the first byte of a client's message, and of the supervisor's answer.
type Request byte

// The requests.
const (
	// StayDown cancels the restart policy until the box is next started.
	StayDown Request = 's'
	// ShareInput is answered with a descriptor that writes to the box's stdin or terminal.
	ShareInput Request = 'i'
	// UpdateLimits is followed by a JSON object of flags and values, and its answer by an error, if any.
	UpdateLimits Request = 'u'
)

// maxMessage is far above the longest list of CPUs.
const maxMessage = 16 << 10

// controlAddress goes through the folder's descriptor, since a socket's path may have only 107 bytes.
func controlAddress(folderFD int) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(folderFD) + "/" + ControlSocket}
}

// Listen opens the control socket.
func (h *Hold) Listen() (int, error) {
	_ = unix.Unlinkat(h.FolderFD, ControlSocket, 0) // of the last run, if there was one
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
func Serve(listener int, handle func(request Request, body []byte) (fd int, refusal error)) {
	for {
		client, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if err != nil {
			return
		}
		// A client that was stopped between connecting and asking must not stall the box's log for long.
		_ = unix.SetsockoptTimeval(client, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 2})
		message := make([]byte, maxMessage)
		if n, _ := readRetrying(client, message); n > 0 {
			var rights []byte
			fd, refusal := handle(Request(message[0]), message[1:n])
			if message = message[:1]; refusal != nil {
				message = append(message, refusal.Error()...)
			} else if fd >= 0 {
				rights = unix.UnixRights(fd)
			}
			_ = unix.Sendmsg(client, message, rights, nil, unix.MSG_NOSIGNAL) // the client may have gone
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
func (b *Box) Ask(request Request, body ...byte) (fd int, err error) {
	if err := b.AwaitStart(); err != nil {
		return -1, err
	}
	fd, err = b.ask(append([]byte{byte(request)}, body...))
	if _, refused := errors.AsType[refusal](err); refused {
		return -1, fmt.Errorf("box %s: %w", b.Name, err)
	} else if err != nil && b.Refresh() == nil && (!b.Status.Alive() || err == io.EOF || err == unix.ECONNRESET || err == unix.ECONNREFUSED || err == unix.EPIPE) {
		return -1, b.NotRunning()
	} else if err != nil {
		return -1, fmt.Errorf("cannot reach the supervisor of box %s: %w", b.Name, err)
	}
	return fd, b.Refresh()
}

type refusal struct{ error }

func (b *Box) ask(request []byte) (int, error) {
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
	message, control := make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4))
	if err := unix.Sendmsg(socket, request, nil, nil, unix.MSG_NOSIGNAL); err != nil {
		return -1, err
	}
	n, controlLength, _, _, err := unix.Recvmsg(socket, message, control, unix.MSG_CMSG_CLOEXEC)
	if err == nil && n == 0 {
		err = io.EOF
	} else if err == nil && n > 1 {
		err = refusal{errors.New(string(message[1:n]))}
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
