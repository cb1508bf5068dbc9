package limit

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/procfs"
)

// Change gives a running box other limits. threads lists its threads, by the
// caller's numbers. Stop any watch first. After an error the old limits hold.
func (e *Enforcer) Change(limits boxspec.Limits, subject Subject, threads func() []int) error {
	if group := e.Group(); group != "" {
		for _, controller := range group.Enable(controllersFor(limits)...) {
			if !slices.Contains(e.controllers, controller) {
				e.controllers = append(e.controllers, controller)
			}
		}
	}
	if err := e.checkChange(limits, subject); err != nil {
		return err
	}
	before := *e
	err := e.apply(limits, true)
	if err == nil {
		err = e.retune(&before, threads)
	}
	if err != nil {
		tried := *e
		if e.apply(before.Limits, true) == nil { // else what e says is still true
			e.By.Affinity, e.By.TaskCeiling = before.By.Affinity, before.By.TaskCeiling
			_ = e.retune(&tried, threads) // the first error is the one to tell
		}
	}
	return err
}

// checkChange refuses what would kill the box, or could not be done.
func (e *Enforcer) checkChange(limits boxspec.Limits, subject Subject) error {
	if ceiling := e.By.TaskCeiling; ceiling != 0 && (limits.Tasks == 0 || limits.Tasks > ceiling) {
		return fmt.Errorf("without a cgroup, --pids-limit cannot rise above the %d that the box first had; stop it, update it and start it", ceiling)
	}
	if limits.Tasks != e.Limits.Tasks && limits.Tasks != 0 {
		if tasks := subject.Tasks(); tasks > limits.Tasks {
			return fmt.Errorf("the box has %d tasks, which is more than that --pids-limit", tasks)
		}
	}
	if limits.Memory != 0 && (limits.Memory != e.Limits.Memory || limits.Swap != e.Limits.Swap) {
		if used := (&meter{Subject: subject}).used(limits); used > limits.Memory {
			return fmt.Errorf("the box uses %d MiB, so that --memory would kill it", used>>20+1)
		}
	}
	return nil
}

// retune brings each thread from the tuning of before to that of e.
func (e *Enforcer) retune(before *Enforcer, threads func() []int) error {
	now, was := tuningOf(e.Limits, e.By), tuningOf(before.Limits, before.By)
	if now.affinity == "" && was.affinity != "" {
		now.affinity = boxspec.FormatCPUSet(ownCPUs())
	}
	// What stays the same is left alone, as the box may have refined it.
	if now.affinity == was.affinity {
		now.affinity = ""
	}
	if now.nice != nil && was.nice != nil && *now.nice == *was.nice {
		now.nice = nil
	}
	if now.ioWeight == was.ioWeight {
		now.ioWeight = 0
	}
	// Niceness goes last, since only root could undo it after an error.
	nice := tuning{nice: now.nice}
	now.nice = nil
	var steps []func(tid int) error
	if e.Limits.Tasks != before.Limits.Tasks {
		steps = append(steps, e.setSoftLimit)
	}
	for _, t := range []tuning{now, nice} {
		if t != (tuning{}) {
			steps = append(steps, t.apply)
		}
	}
	for _, tune := range steps {
		for range 2 { // again, for the threads that an untuned one started meanwhile
			for _, tid := range threads() {
				if err := tune(tid); err != nil && !errors.Is(err, unix.ESRCH) {
					return err
				}
			}
		}
	}
	return nil
}

func (e *Enforcer) setSoftLimit(tid int) error {
	var old unix.Rlimit
	rlimit := e.TaskRlimit(procfs.HasOwnUser(tid))
	if rlimit == nil {
		return nil
	} else if err := unix.Prlimit(tid, unix.RLIMIT_NPROC, nil, &old); err != nil {
		return err
	}
	return unix.Prlimit(tid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: min(rlimit.Cur, old.Max), Max: old.Max}, nil)
}
