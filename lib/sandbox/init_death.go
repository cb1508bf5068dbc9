package sandbox

import (
	"os"

	"golang.org/x/sys/unix"

	"kern/lib/cli"
)

// deathVariable is set by a launcher that reads ReportDeath. A supervisor outlives upgrades, and restarts
// its box with the newer kern-init; one that does not set it waits for the pipe to close.
const deathVariable = "KERN_REPORT_DEATH"

func deathIsWanted() bool { return os.Getenv(deathVariable) != "" }

// ReportDeath is how kern-init tells the launcher of the signal that ended the
// command. Its exit code cannot, since a command may exit with the same.
func ReportDeath(signal unix.Signal) {
	if !deathIsWanted() {
		return
	}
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
