package sandbox

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// terminalBacklog is more than a terminal can hold beyond what it admits to.
const terminalBacklog = 128 << 10

// Output reads a pipe or terminal that the process writes to. It ends once the
// process has ended and its output is read, even if children that it left hold the other end.
func (p *Process) Output(fd int) io.Reader {
	return &output{fds: append(p.EndFDs(), unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})}
}

type output struct {
	fds    []unix.PollFd
	ended  bool
	budget int // after the end, so that a child that never stops writing is not waited for
}

func (o *output) Read(buffer []byte) (int, error) {
	stream := &o.fds[len(o.fds)-1]
	for {
		if _, err := unix.Poll(o.fds, -1); err != nil {
			continue // interrupted by a signal
		}
		if !o.ended && HasEnded(o.fds) {
			waiting, _ := unix.IoctlGetInt(int(stream.Fd), unix.TIOCINQ)
			o.ended, o.budget = true, waiting+terminalBacklog
			continue // the stream may have been looked at before the last write
		}
		if o.ended && (stream.Revents == 0 || o.budget <= 0) {
			return 0, io.EOF
		}
		if n, err := unix.Read(int(stream.Fd), buffer); n > 0 {
			o.budget -= n
			return n, nil
		} else if err != unix.EINTR && err != unix.EAGAIN {
			return 0, io.EOF // a terminal ends with an error
		}
	}
}

// OpenPipe returns a pipe that every user of a box may reopen, as /dev/stdout does.
func OpenPipe() (readEnd, writeEnd int, err error) {
	var ends [2]int
	if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); err == nil {
		err = unix.Fchmod(ends[0], 0o666)
	}
	return ends[0], ends[1], os.NewSyscallError("opening a pipe", err)
}
