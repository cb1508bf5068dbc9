package sandbox

import (
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/limit"
	"kern/lib/procfs"
	"kern/lib/step"
)

// heldMemory is where a box can keep memory outside its processes. Its set-up opens these.
type heldMemory struct {
	tmpfs []*step.Slot
	sysV  step.Slot
}

// Enforcement says what holds each of the process's limits.
func (p *Process) Enforcement() boxspec.Enforcement { return p.limits.By }

// GiveNotices tells the user of each limit that is held in another way than they asked.
func (p *Process) GiveNotices() { limit.GiveNotices(p.limits.Limits, p.limits.By) }

// Watched reports whether it is the launcher that holds the box to a limit.
func (b *Box) Watched() bool { return b.limits.Watches() }

// StayAwake keeps a terminal from suspending the launcher, if that is all that holds the box to a limit.
func (b *Box) StayAwake() {
	if b.Watched() {
		signal.Ignore(unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	}
}

// ownsLimits is false for a command that has entered a box, and only shares them.
func (p *Process) ownsLimits() bool { return p.isInit || p.onHost }

func (p *Process) subject() limit.Subject {
	if p.onHost {
		return limit.Subject{Proc: p.proc(), Enter: func(*step.List) {}, PIDs: func() []int {
			return slices.DeleteFunc(commandProcesses(), func(pid int) bool { return pid == p.keeperPID })
		}}
	}
	subject := limit.Subject{Proc: p.proc(), PIDs: p.proc().PIDs, SysV: int(p.held.sysV), Enter: func(l *step.List) {
		l.Add(joinBox, unix.SYS_SETNS, p.keeperFD, unix.CLONE_NEWUSER)
	}}
	for _, fd := range p.held.tmpfs {
		subject.Tmpfs = append(subject.Tmpfs, int(*fd))
	}
	return subject
}

// enforce does what the limits need once the command runs.
func (p *Process) enforce() {
	if p.ownsLimits() {
		p.watch(true)
	}
	p.niceSession()
}

func (p *Process) niceSession() {
	if p.limits.Limits.Nice == nil || p.onHost {
		return
	}
	if pid, err := procfs.PID(p.PIDFD()); err == nil {
		go limit.NiceSession(pid, *p.limits.Limits.Nice)
	}
}

func (p *Process) watch(fresh bool) {
	if !p.limits.Watches() {
		return
	}
	stop, err := p.limits.Watch(p.subject(), fresh, p.killForBreach)
	if err != nil { // no limit may go unwatched
		p.Kill(FaultKilled, unix.SIGKILL)
		return
	}
	p.stopWatching = sync.OnceFunc(stop)
}

// killForBreach signals each process itself: the kernel would get to the others
// only after freeing PID 1's memory, and they would allocate meanwhile.
func (p *Process) killForBreach(breach limit.Breach, used int64) {
	record := &killing{fault: FaultOOM, signal: unix.SIGKILL, Usage: Usage{PeakMemory: used}}
	if breach == limit.OverTasks {
		record.fault = FaultTasks
	}
	p.killed.CompareAndSwap(nil, record)
	for _, pid := range p.subject().PIDs() {
		_ = p.proc().Signal(pid, unix.SIGKILL) // what is left ends with the command
	}
	_ = p.aborted.Raise() // an eventfd that is far from full
}

// settle adds to an outcome what the limits have to say, and ends their enforcement.
func (p *Process) settle(outcome *Outcome, keeperKilled bool) {
	group := p.limits.Group()
	if killed := p.killed.Load(); killed != nil && (killed.fault == FaultOOM || killed.fault == FaultTasks) {
		outcome.Fault, outcome.PeakMemory = killed.fault, max(outcome.PeakMemory, killed.PeakMemory)
	}
	if group != "" {
		// With no cap of its own, the kernel picks single victims, and the command may well go on without one.
		whole := p.limits.By.Memory == boxspec.ByCgroup || p.status.Signal() == unix.SIGKILL
		if outcome.CPU = group.CPU(); whole && group.RanOutOfMemory() {
			outcome.Fault = FaultOOM
		}
	}
	if p.onHost {
		endDescendants(group)
	} else if keeperKilled {
		awaitExit(p.PIDFD(), time.Second)
		_ = group.Remove() // failing, it is left to kern gc
	}
}

// SetLimits changes the limits of a box that has started. After an error the old ones hold.
func (b *Box) SetLimits(limits boxspec.Limits) error {
	pid, err := procfs.PID(b.PIDFD())
	if err != nil {
		return err
	}
	b.stopWatching()
	defer b.watch(false)
	if err := b.limits.Change(limits, b.subject(), func() []int { return procfs.ThreadsBeside(pid) }); err != nil {
		return err
	}
	b.niceSession()
	b.StayAwake()
	return nil
}

// countTmpfs keeps a descriptor of the tmpfs that has just been mounted, for the watch and for kern update.
func (p *planner) countTmpfs(what, target string) {
	p.box.held.tmpfs = append(p.box.held.tmpfs, openInBox(p.List, what, target))
}
