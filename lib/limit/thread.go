package limit

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
)

// Affinity, niceness and I/O priority belong to each thread, and pass to its children.

func ownCPUs() (set unix.CPUSet) {
	_ = unix.SchedGetaffinity(os.Getpid(), &set) // of itself
	return set
}

func checkAvailable(list string) error {
	if list == "" {
		return nil
	}
	wanted, _ := boxspec.ParseCPUSet(list) // Set has checked it
	own := ownCPUs()
	for i := range wanted {
		if wanted[i]&^own[i] != 0 {
			return fmt.Errorf("--cpuset-cpus %s: kern may use only CPU %s", list, boxspec.FormatCPUSet(own))
		}
	}
	return nil
}

// chooseCPUs rounds --cpus up to whole ones, from a random start so that boxes spread out.
func chooseCPUs(limits boxspec.Limits, by boxspec.Enforcement) string {
	allowed, _ := boxspec.ParseCPUSet(limits.CPUSet) // Set has checked it
	if allowed.Count() == 0 {
		allowed = ownCPUs()
	}
	if by.CPUs != boxspec.ByAffinity {
		return boxspec.FormatCPUSet(allowed)
	}
	var numbers []int
	for cpu := 0; len(numbers) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			numbers = append(numbers, cpu)
		}
	}
	var chosen unix.CPUSet
	first := rand.IntN(len(numbers))
	for i := range int(math.Ceil(limits.CPUs)) {
		chosen.Set(numbers[(first+i)%len(numbers)])
	}
	return boxspec.FormatCPUSet(chosen)
}

// ioLevel maps a weight to the best-effort levels, from 7 to 0. The usual weight, 100, is the usual level, 4.
func ioLevel(weight int) int { return min(7, max(0, int(math.Round(8-2*math.Log10(float64(weight)))))) }

// A tuning is what each thread gets. Its zero value changes nothing.
type tuning struct {
	affinity string
	nice     *int
	ioWeight int
}

func tuningOf(limits boxspec.Limits, by boxspec.Enforcement) tuning {
	t := tuning{affinity: by.Affinity, nice: limits.Nice}
	if by.IOWeight == boxspec.ByPriority {
		t.ioWeight = limits.IOWeight
	}
	return t
}

// apply tunes a thread, or with 0 the calling one.
func (t tuning) apply(tid int) error {
	if t.affinity != "" {
		set, _ := boxspec.ParseCPUSet(t.affinity) // FormatCPUSet wrote it
		if err := unix.SchedSetaffinity(tid, &set); err != nil {
			return fmt.Errorf("cannot keep to CPU %s: %w", t.affinity, err)
		}
	}
	if t.nice != nil {
		if err := unix.Setpriority(unix.PRIO_PROCESS, tid, *t.nice); err == unix.EACCES {
			return fmt.Errorf("--nice %d: only root, or a user with 'ulimit -e %d', may lower the niceness to that", *t.nice, 20-*t.nice)
		} else if err != nil {
			return fmt.Errorf("--nice %d: %w", *t.nice, err)
		}
	}
	if t.ioWeight != 0 {
		const whoProcess, bestEffort = 1, 2 << 13
		if _, _, errno := unix.Syscall(unix.SYS_IOPRIO_SET, whoProcess, uintptr(tid), uintptr(bestEffort|ioLevel(t.ioWeight))); errno != 0 {
			return fmt.Errorf("--io-weight %d: cannot set the I/O priority: %w", t.ioWeight, errno)
		}
	}
	return nil
}

// Tuned calls start on a thread that has the limits, so that the process which it starts inherits them.
func (e *Enforcer) Tuned(start func() error) error {
	t := tuningOf(e.Limits, e.By)
	if t == (tuning{}) {
		return start()
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		if unix.Gettid() == os.Getpid() {
			defer runtime.UnlockOSThread()
			result <- e.Tuned(start) // on another thread, since this one is taken; the main one never ends
		} else if err := t.apply(0); err != nil {
			result <- err
		} else {
			result <- start()
		}
	}()
	return <-result
}

// CheckThreadLimits finds out whether the caller could start a process on those CPUs and with that niceness.
func CheckThreadLimits(limits boxspec.Limits) error {
	if err := checkAvailable(limits.CPUSet); err != nil {
		return err
	}
	return (&Enforcer{Limits: limits}).Tuned(func() error { return nil })
}

// NiceSession gives the niceness to the session that process pid leads. Many
// kernels share the CPU among sessions first, and then only that counts.
func NiceSession(pid, nice int) {
	// The kernel takes one such write in 100 ms from the whole host. Failing, the threads still have theirs.
	for range 20 {
		if err := os.WriteFile("/proc/"+strconv.Itoa(pid)+"/autogroup", []byte(strconv.Itoa(nice)), 0); !errors.Is(err, unix.EAGAIN) {
			return
		}
		time.Sleep(110 * time.Millisecond)
	}
}

// TaskRlimit is the RLIMIT_NPROC for a box's processes, or nil. With the keeper, it allows for that too.
func (e *Enforcer) TaskRlimit(withKeeper bool) *unix.Rlimit {
	if e.By.TaskCeiling == 0 {
		return nil
	}
	var own unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NPROC, &own) // of itself
	soft, hard := uint64(e.Limits.Tasks), uint64(e.By.TaskCeiling)
	if withKeeper {
		soft, hard = soft+1, hard+1
	}
	return &unix.Rlimit{Cur: min(soft, own.Max), Max: min(hard, own.Max)}
}
