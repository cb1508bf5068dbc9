package launch

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
)

// A Client is the builder's end.
type Client struct {
	socket int
	boxes  chan struct{}
}

// NewClient takes the descriptor that Serve returned.
func NewClient(socket int) *Client {
	// More than there are cores, since steps often wait for the network.
	return &Client{socket: socket, boxes: make(chan struct{}, 4+2*runtime.NumCPU())}
}

// Run runs a box, and returns once its files are unmounted. The end of ctx kills it.
func (c *Client) Run(ctx context.Context, box *Box, output io.Writer) error {
	c.boxes <- struct{}{}
	defer func() { <-c.boxes }()
	_, err := c.call(ctx, request{Box: box}, output)
	return err
}

// Pull runs kern-pull, and returns its stdout.
func (c *Client) Pull(ctx context.Context, messages io.Writer, args ...string) ([]byte, error) {
	return c.call(ctx, request{Pull: args}, messages)
}

// call sends a connection for the request and its reply, and a pipe for the output.
func (c *Client) call(ctx context.Context, r request, output io.Writer) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	connection := os.NewFile(uintptr(ends[0]), "launcher")
	defer connection.Close()
	from, to, err := os.Pipe()
	if err == nil {
		defer from.Close()
		// A user other than root must be able to open /dev/stdout.
		err = errors.Join(to.Chmod(0o666), unix.Sendmsg(c.socket, []byte{0}, unix.UnixRights(ends[1], int(to.Fd())), nil, 0), to.Close())
	}
	if unix.Close(ends[1]); err == nil {
		err = gob.NewEncoder(connection).Encode(r)
	}
	var answer reply
	if err == nil {
		hungUp := make(chan struct{})
		stop := context.AfterFunc(ctx, func() {
			_ = unix.Shutdown(ends[0], unix.SHUT_WR) // which asks for the end
			close(hungUp)
		})
		_, _ = io.Copy(output, from) // neither fails
		err = gob.NewDecoder(connection).Decode(&answer)
		if !stop() {
			<-hungUp
		}
	}
	switch {
	case ctx.Err() != nil && (err != nil || answer.Error != ""):
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, fmt.Errorf("talking to the launcher: %w", err)
	case answer.Hint != "":
		return nil, &cli.Hinted{Err: errors.New(answer.Error), Hint: answer.Hint}
	case answer.Error != "":
		return nil, errors.New(answer.Error)
	}
	return answer.Stdout, nil
}
