package engine

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/sandbox"
)

// kill ends the box. The first reason counts.
func (b *box) kill(reason Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reason = cmp.Or(b.reason, reason)
	if b.pidfd == 0 {
		if b.cmd != nil {
			b.cmd.Process.Kill()
		}
		return
	}
	// The kernel would get to the others only after PID 1, and they could write meanwhile.
	b.signal(b.proc.PIDs(), unix.SIGKILL)
	_ = sandbox.SignalPIDFD(b.pidfd, unix.SIGKILL) // it may have ended
}

// signal spares PID 1, which is kern's own. The caller holds the lock.
func (b *box) signal(pids []int, signal unix.Signal) {
	for _, pid := range pids {
		if pid != 1 {
			_ = b.proc.Signal(pid, signal) // all are the caller's own
		}
	}
}

// interrupt is Ctrl-C for every process.
func (b *box) interrupt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pidfd != 0 {
		b.signal(b.proc.PIDs(), unix.SIGINT)
	}
}

// pause stops the box's processes until resume. Starting kern pause would take as long as a cell needs to write 20 MB.
func (b *box) pause() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pidfd == 0 || b.paused != nil {
		return
	}
	for _, process := range b.proc.Processes() {
		if process.State != 'T' {
			b.paused = append(b.paused, process.PID)
		}
	}
	b.signal(b.paused, unix.SIGSTOP)
}

func (b *box) resume() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if slices.Reverse(b.paused); b.pidfd != 0 {
		b.signal(b.paused, unix.SIGCONT)
	}
	b.paused = nil
}

func (b *box) killedFor() Fault {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reason
}
