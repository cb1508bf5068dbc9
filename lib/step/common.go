package step

import "golang.org/x/sys/unix"

// WriteFile adds the steps that write content to a file relative to dir, which is a slot or AT_FDCWD.
func (l *List) WriteFile(what string, dir any, path string, flags int, mode uint32, content string) {
	fd := new(Slot)
	l.Add(what, unix.SYS_OPENAT, dir, path, unix.O_WRONLY|unix.O_CLOEXEC|flags, mode).Into(fd)
	l.Add(what, unix.SYS_WRITE, fd, content, len(content))
	l.Close(fd)
}

// RaiseLoopback adds the steps that bring up lo, and returns the socket that they leave open.
func (l *List) RaiseLoopback() (socket *Slot) {
	socket = new(Slot)
	loopback, _ := unix.NewIfreq("lo") // fails only for a long name
	loopback.SetUint16(unix.IFF_UP)
	l.Add("bring up loopback", unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0).Into(socket)
	l.Add("bring up loopback", unix.SYS_IOCTL, socket, unix.SIOCSIFFLAGS, loopback)
	return socket
}

// UnblockSignals adds the step that a list needs before it executes a program.
func (l *List) UnblockSignals() {
	l.Add("", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, new(uint64), 0, signalSetSize)
}
