package main

import (
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxstore"
	"kern/lib/cgroup"
	"kern/lib/procfs"
	"kern/lib/sandbox"
)

// A history has one value for each tick, oldest first. It only grows at its end, so a copy stays as it is.
type history []float64

const historyLength = 120

func (h history) with(value float64, ticks int) history {
	for range min(ticks, historyLength) {
		h = append(h[max(0, len(h)+1-historyLength):], value)
	}
	return h
}

func (h history) latest() float64 {
	if len(h) == 0 {
		return 0
	}
	return h[len(h)-1]
}

// usage is what kern stats would show, over time.
type usage struct {
	cpu    history // percent of one core
	memory history // bytes
	tasks  int64
}

// A meter follows one box, through its restarts.
type meter struct {
	usage
	workload  procfs.Identity
	proc      *procfs.Dir // kept open, since entering a box costs more than measuring it
	cpuTime   time.Duration
	sampledAt time.Time
	cost      float64 // seconds of CPU that a sample takes
}

// sample reports whether the box still has processes.
func (m *meter) sample(status *boxstore.Status) bool {
	sameRun := m.proc != nil && m.workload == status.Workload
	if !sameRun && !m.open(status.Workload) {
		return false
	}
	var activity procfs.Activity
	cost := costOf(func() { activity = m.read(cgroup.Group(status.Enforcement.Cgroup)) })
	if activity.Tasks == 0 {
		m.close()
		return false
	}
	elapsed, ticks := time.Since(m.sampledAt), 1
	if sameRun {
		ticks = max(1, int(elapsed.Round(tick)/tick))
		m.cpu = m.cpu.with(100*max(0, activity.CPU-m.cpuTime).Seconds()/elapsed.Seconds(), ticks)
	}
	m.memory, m.tasks = m.memory.with(float64(activity.Memory), ticks), activity.Tasks
	m.cpuTime, m.sampledAt, m.cost = activity.CPU, time.Now(), cost.Seconds()
	return true
}

// read leaves /proc alone if the box's cgroup counts everything.
func (m *meter) read(group cgroup.Group) (activity procfs.Activity) {
	if group == "" {
		return m.proc.Activity()
	}
	if group.Correct(&activity); activity.Memory == 0 || activity.Tasks == 0 {
		activity = m.proc.Activity()
		group.Correct(&activity)
	}
	return activity
}

func (m *meter) open(workload procfs.Identity) bool {
	m.close()
	pidfd, err := workload.Open()
	if err != nil {
		return false
	}
	defer unix.Close(pidfd)
	proc, err := sandbox.OpenProc(pidfd)
	if err == nil {
		m.workload, m.proc = workload, &proc
	}
	return err == nil
}

func (m *meter) close() {
	if m.proc != nil {
		m.proc.Close()
		m.proc = nil
	}
}
