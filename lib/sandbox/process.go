package sandbox

import (
	"encoding/binary"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxroot"
	"kern/lib/boxspec"
	"kern/lib/cgroup"
	"kern/lib/idmap"
	"kern/lib/limit"
	"kern/lib/procfs"
	"kern/lib/state"
	"kern/lib/step"
)

// A Process is a box's workload, or a command that has entered a box, together
// with the keeper that waits for it.
type Process struct {
	spec   *boxspec.Process
	root   *boxroot.Root // for explaining errors; nil for a command that enters
	state  state.Dir     // likewise
	isInit bool
	onHost bool // under kern run, with no box around it

	limits       *limit.Enforcer
	cgroupFD     int // or 0
	held         heldMemory
	uplink       uplink
	parent       *parent // or nil
	stopWatching func()

	keeperPID, keeperFD int
	watched             [3]unix.PollFd // by the keeper
	aborted, ended      step.Event
	own                 []int // other descriptors of the launcher's

	// In the order in which they run. The last is the one that executes the command.
	lists     []*step.List
	reports   int // the pipe for errors that cannot travel through memory, or 0
	reportEnd step.Slot

	// Filled in by steps.
	terminal   terminalSlots
	procDir    step.Slot
	hostMounts step.Slot // a copy of the caller's mount namespace, for a box that has a spare's
	settingUp  uint32    // cleared once the terminal exists and the command is on its way, or has failed
	status     unix.WaitStatus
	usage      unix.Rusage

	awaited    sync.Once
	commandErr unix.Errno // as reported by a go-between
	startedAt  time.Time
	killed     atomic.Pointer[killing]
}

// A parent is the namespaces that the keeper is born in, if those are not the caller's: a lender's, a shared network's or a spare's.
type parent struct {
	users, network, ipc int       // descriptors, or 0
	ids                 idmap.Map // of users, if the box makes its own within that
}

func (p *parent) join() *step.List {
	l := step.NewList(4, false)
	// systemd's RestrictNamespaces refuses a setns that names no kind.
	for _, namespace := range [...]struct{ fd, kind int }{{p.users, unix.CLONE_NEWUSER}, {p.network, unix.CLONE_NEWNET}, {p.ipc, unix.CLONE_NEWIPC}} {
		if namespace.fd != 0 {
			l.Add("join the pod", unix.SYS_SETNS, namespace.fd, namespace.kind)
		}
	}
	return l
}

// What the keeper watches.
const (
	watchLauncher = iota
	watchCommand
	watchAborted
)

// Stdio is where a process's streams go.
type Stdio struct {
	In, Out, Err int          // descriptors, or Null; not used with a terminal
	Size         unix.Winsize // of the terminal
}

// Null in place of a descriptor is the box's /dev/null.
const Null = -1

// prepare opens what the keeper needs. openCgroup is called if limits have one.
func (p *Process) prepare(limits *limit.Enforcer, openCgroup func(cgroup.Group) (int, error), events ...*step.Event) (err error) {
	p.settingUp, p.limits, p.stopWatching = 1, limits, func() {}
	if limits.Group() != "" {
		if p.cgroupFD, err = openCgroup(limits.Group()); err != nil {
			return err
		}
		p.own = append(p.own, p.cgroupFD)
	}
	launcher, err := unix.PidfdOpen(os.Getpid(), 0)
	p.own = append(p.own, launcher)
	for _, event := range append(events, &p.aborted, &p.ended) {
		if err == nil {
			*event, err = step.NewEvent()
			p.own = append(p.own, int(*event))
		}
	}
	if err != nil {
		p.closeOwn()
		return diagnose(os.NewSyscallError("preparing the box", err))
	}
	for i, fd := range [...]int{watchLauncher: launcher, watchCommand: -1, watchAborted: int(p.aborted)} {
		p.watched[i] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	}
	return nil
}

func (p *Process) pidfd() *step.Slot { return (*step.Slot)(&p.watched[watchCommand].Fd) }

// newKeeper starts the keeper's list.
func (p *Process) newKeeper() *step.List {
	k := step.NewList(20, timed)
	k.Add("", unix.SYS_SET_TID_ADDRESS, &p.settingUp)
	// A signal to the launcher's group, or to its name, must leave the keeper to clear up.
	if !p.onHost {
		leaveGroup(k)
	}
	k.Add("", unix.SYS_PRCTL, unix.PR_SET_NAME, "kern-keeper")
	return k
}

func leaveGroup(k *step.List) { k.Add("", unix.SYS_SETPGID, 0, 0) }

// isolateKeeper does what the keeper does itself with leaveGroup, once it gets to run.
func (p *Process) isolateKeeper() { _ = unix.Setpgid(p.keeperPID, p.keeperPID) }

// startKeeper runs the first list, in new namespaces of the kinds in flags.
func (p *Process) startKeeper(flags uintptr) error {
	p.startedAt = time.Now()
	err := p.limits.Tuned(func() (err error) {
		if p.parent != nil {
			p.keeperPID, p.keeperFD, err = p.lists[0].BeginAfter(p.parent.join(), createKeeper, flags|unix.CLONE_FILES)()
			if err != nil && p.parent.network == 0 { // the caller's confinement may forbid joining a lender
				p.parent = nil
			}
		}
		if p.parent == nil {
			p.keeperPID, p.keeperFD, err = p.lists[0].Start(flags | unix.CLONE_FILES)
		}
		if err != nil {
			return diagnose(&namespaceError{err})
		}
		if !p.onHost {
			p.isolateKeeper()
		}
		return nil
	})
	if err != nil {
		p.closeOwn()
	}
	return err
}

// planWatch has the keeper wait for the command, and kill it if the launcher ends or asks.
func (p *Process) planWatch(k *step.List) {
	k.Add("", unix.SYS_PPOLL, &p.watched, len(p.watched), 0, 0)
	if p.onHost {
		p.planAbandonment(k)
	}
	k.Add("", unix.SYS_PIDFD_SEND_SIGNAL, p.pidfd(), int(unix.SIGKILL), 0, 0).Tolerate(unix.ESRCH, unix.EPERM)
	k.Add("", unix.SYS_WAIT4, -1, &p.status, 0, &p.usage)
	k.Clear(&p.settingUp) // for a child that was killed before its first step
}

func (p *Process) openReports() error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return os.NewSyscallError("opening a pipe", err)
	}
	p.reports, p.reportEnd = ends[0], step.Slot(ends[1])
	p.own = append(p.own, p.reports)
	return nil
}

// AwaitStart waits until the command has been executed or has failed to be, and reports which.
func (p *Process) AwaitStart() bool {
	p.awaited.Do(func() {
		step.AwaitZero(&p.settingUp)
		// A child's change of user has closed the launcher's own /proc files to it, through the memory that they shared.
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)
		if p.hostMounts != 0 {
			unix.Close(int(p.hostMounts))
			p.hostMounts = 0
		}
		if p.reports != 0 {
			p.readReports()
		}
		if p.failure() == nil {
			p.enforce()
		}
	})
	return p.failure() == nil
}

// maxReports bounds what is taken from a pipe that the box can reach for a moment.
const maxReports = 4096

func (p *Process) readReports() {
	unix.Close(int(p.reportEnd))
	for range maxReports {
		var raw [4]byte
		if n, err := unix.Read(p.reports, raw[:]); err == unix.EINTR {
			continue
		} else if n != len(raw) {
			return
		}
		report := step.Report{Index: binary.NativeEndian.Uint16(raw[:]), Errno: binary.NativeEndian.Uint16(raw[2:])}
		if report.Index == goBetweenIndex {
			p.commandErr = unix.Errno(report.Errno)
			return // kern-init keeps the pipe, for ReportDeath
		} else if !p.isInit {
			p.lists[len(p.lists)-1].Replay(report)
		}
	}
}

// failure is the step that failed, or the error of the command's execve.
func (p *Process) failure() error {
	for _, list := range p.lists {
		if err := list.Err(); err != nil {
			return err
		}
	}
	if p.commandErr != 0 {
		return p.commandErr
	}
	return nil
}

// Terminal returns both ends of the command's terminal, after AwaitStart. They last until Close.
func (p *Process) Terminal() (master, slave int) {
	return int(p.terminal.master), int(p.terminal.slave)
}

// Identity identifies the command's process, after AwaitStart. It is empty if that has already ended.
func (p *Process) Identity() procfs.Identity {
	identity, _ := procfs.Identify(int(*p.pidfd()))
	return identity
}

// PIDFD is a pidfd of the command's process, after AwaitStart. It lasts until Close.
func (p *Process) PIDFD() int { return int(*p.pidfd()) }

// Close releases all that the process held, after Wait. A launcher that is about to exit need not call it.
func (p *Process) Close() {
	p.closeSlots()
	p.reapKeeper()
}

func (p *Process) closeSlots() {
	p.stopWatching()
	for _, list := range p.lists {
		list.CloseSlots()
	}
	unix.Close(p.PIDFD())
}

func (p *Process) reapKeeper() {
	_, _ = step.Reap(p.keeperPID, p.keeperFD) // its own child
	p.closeOwn()
}

func (p *Process) closeOwn() {
	for _, fd := range p.own {
		unix.Close(fd)
	}
	p.own = nil
}
