package sandbox

import (
	"golang.org/x/sys/unix"

	"kern/lib/cli"
)

// ReportDeath is how kern-init tells the launcher of the signal that ended the
// command. Its exit code cannot, since a command may exit with the same.
func ReportDeath(signal unix.Signal) {
	_ = unix.SetNonblock(reportFD, true) // the box may have filled the pipe
	_, _ = unix.Write(reportFD, []byte{byte(signal)})
}

// commandStatus is how the command ended, which under --init is not how PID 1 did.
func (p *Process) commandStatus() unix.WaitStatus {
	if !p.isInit || p.reports == 0 || p.status.ExitStatus() <= cli.ExitSignalBase {
		return p.status
	}
	var signal [1]byte
	_ = unix.SetNonblock(p.reports, true)
	if n, _ := unix.Read(p.reports, signal[:]); n == 1 && p.status.ExitStatus() == cli.ExitSignalBase+int(signal[0]) {
		p.status = unix.WaitStatus(signal[0])
	}
	return p.status
}
