package boxstore

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
	"kern/lib/sibling"
)

// The descriptors with which kern-init starts.
const (
	handedStatusFD = 3 + iota
	handedFolderFD
	handedReadyFD
)

// HandOver starts the box's supervisor and waits until the workload has been
// executed. Until then the supervisor reports its own errors on this process's stderr.
func (h *Hold) HandOver() error {
	path, err := sibling.Find("kern-init")
	if err != nil {
		return err
	}
	ready, readyEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	// A supervisor that kept one of the caller's descriptors would hold its pipes and locks for weeks.
	if err := unix.CloseRange(3, ^uint(0)>>33, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return os.NewSyscallError("close_range", err)
	}
	env := []string{"KERN_STATE_DIR=" + string(h.Store.State), "GOMAXPROCS=1", "GODEBUG=memprofilerate=0"}
	for _, name := range []string{"PATH", "USER", "LOGNAME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	pid, err := syscall.ForkExec(path, []string{path, h.Dir}, &syscall.ProcAttr{
		Dir: "/", Env: env, Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []uintptr{null.Fd(), null.Fd(), os.Stderr.Fd(), uintptr(h.StatusFD), uintptr(h.FolderFD), readyEnd.Fd()},
	})
	readyEnd.Close()
	if err != nil {
		return fmt.Errorf("cannot start %s: %w", path, err)
	}
	h.Close()
	if n, _ := ready.Read(make([]byte, 1)); n == 1 {
		return nil
	}
	var status unix.WaitStatus
	if _, err := unix.Wait4(pid, &status, 0, nil); err != nil || status.ExitStatus() < cli.ExitFailed {
		return errors.New("the box's supervisor ended before the box had started, with status " + strconv.Itoa(int(status)))
	}
	return &cli.Exit{Code: status.ExitStatus()}
}

// TakeOver is the other side of HandOver. Call ready once the workload has been executed.
func TakeOver(dir string) (h *Hold, box *Box, ready func(), err error) {
	for _, fd := range []int{handedStatusFD, handedFolderFD, handedReadyFD} {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
			return nil, nil, nil, errors.New("kern-init is started by 'kern box -d' and 'kern start', not by hand")
		}
		unix.CloseOnExec(fd)
	}
	store, err := Open()
	if err != nil {
		return nil, nil, nil, err
	}
	if box, err = store.readIn(filepath.Base(filepath.Dir(dir)), filepath.Base(dir)); box == nil {
		return nil, nil, nil, cmp.Or(err, fmt.Errorf("%w: %s", ErrNotFound, dir))
	}
	box.Close()
	ready = func() {
		_ = unix.Dup3(unix.Stdin, unix.Stderr, 0)      // /dev/null
		_, _ = unix.Write(handedReadyFD, []byte{'\n'}) // the launcher may have been killed
		unix.Close(handedReadyFD)
	}
	return &Hold{Store: store, Dir: box.Dir, StatusFD: handedStatusFD, FolderFD: handedFolderFD}, box, ready, nil
}
