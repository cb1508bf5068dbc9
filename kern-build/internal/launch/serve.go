package launch

import (
	"context"
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/sibling"
)

// Serve answers requests from now on. It returns a descriptor for NewClient, which the next child inherits.
func Serve() (socket int, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_, err = unix.FcntlInt(uintptr(ends[1]), unix.F_SETFD, 0)
	}
	if err != nil {
		return -1, os.NewSyscallError("socketpair", err)
	}
	inherited := sync.OnceFunc(func() { unix.Close(ends[1]) })
	go func() {
		for rights := make([]byte, unix.CmsgSpace(2*4)); ; {
			n, size, _, _, err := unix.Recvmsg(ends[0], make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
			if err == unix.EINTR {
				continue
			} else if err != nil || n == 0 {
				return
			}
			inherited()
			var fds []int
			if messages, _ := unix.ParseSocketControlMessage(rights[:size]); len(messages) == 1 {
				fds, _ = unix.ParseUnixRights(&messages[0])
			}
			if len(fds) == 2 {
				go answer(os.NewFile(uintptr(fds[0]), "builder"), os.NewFile(uintptr(fds[1]), "output"))
			} else if len(fds) == 1 { // out of descriptors, which the client learns from the silence
				unix.Close(fds[0])
			}
		}
	}()
	return ends[1], nil
}

func answer(connection, output *os.File) {
	defer connection.Close()
	var r request
	var result reply
	err := gob.NewDecoder(connection).Decode(&r)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = connection.Read(make([]byte, 1))
		cancel()
	}()
	if err == nil && r.Box != nil {
		err = r.Box.run(ctx, output)
	} else if err == nil {
		result.Stdout, err = pull(ctx, r.Pull, output)
	}
	if output.Close(); err != nil {
		result.Error = err.Error()
	}
	if hinted, ok := errors.AsType[*cli.Hinted](err); ok {
		result.Hint = hinted.Hint
	}
	_ = gob.NewEncoder(connection).Encode(result) // the builder may be gone
}

func pull(ctx context.Context, args []string, messages *os.File) ([]byte, error) {
	path, err := sibling.Find("kern-pull")
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stderr, cmd.SysProcAttr = messages, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // the parent-death signal follows the thread
	defer runtime.UnlockOSThread()
	return cmd.Output()
}
