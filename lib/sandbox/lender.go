package sandbox

import (
	"hash/fnv"
	"math"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/idmap"
	"kern/lib/state"
	"kern/lib/step"
)

// A lender is a process that does nothing, in a user namespace that has the
// caller's ids. A box whose own user namespace is a child of that one is mapped
// from there, without the slow helpers. It is still the caller's descendant, and
// has nothing of the lender's. Whatever goes wrong here, the box starts without one.
const (
	// lenderFile has two bytes for each kind of lender. A lock on the first gives
	// the pid of one that is ready, and on the second lets only one be made.
	lenderFile = "lender"

	// lenderLife is short, since its lock keeps the state's file system from being unmounted.
	lenderLife = time.Second
)

// findLender returns the user namespace of a lender, or -1. It makes one if the last start that had none was a moment ago.
func findLender(dir state.Dir, ids idmap.Map) int {
	path := string(dir) + "/" + lenderFile
	file, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		_ = unix.Mknod(path, unix.S_IFREG|0o600, 0)
		return -1
	}
	defer unix.Close(file)
	offset := lenderOffset(ids)
	if pid := lockHolder(file, offset); pid > 0 {
		users, err := openUsers(pid)
		if err == nil && lockHolder(file, offset) == pid { // so the number has not passed to another process
			return users
		}
		unix.Close(users)
	}
	var stat unix.Stat_t
	if unix.Fstat(file, &stat) != nil || unix.UtimesNano(path, nil) != nil || time.Since(time.Unix(stat.Mtim.Unix())).Abs() > lenderLife ||
		unix.FcntlFlock(uintptr(file), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: offset + 1, Len: 1}) != nil {
		return -1
	}
	return startLender(file, offset, ids)
}

// lenderOffset keeps apart callers that differ in anything which the helpers heed, or a user namespace takes from its maker.
func lenderOffset(ids idmap.Map) int64 {
	var users unix.Stat_t
	_ = unix.Stat("/proc/self/ns/user", &users) // without /proc nothing can be mapped
	noNewPrivileges, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	key := strconv.AppendUint([]byte(ids.Key()+strconv.Itoa(noNewPrivileges)), users.Ino, 36)
	for _, resource := range []int{unix.RLIMIT_NPROC, unix.RLIMIT_MSGQUEUE, unix.RLIMIT_SIGPENDING, unix.RLIMIT_MEMLOCK} {
		var limit unix.Rlimit
		_ = unix.Getrlimit(resource, &limit) // of itself
		key = strconv.AppendUint(append(key, ' '), limit.Cur, 36)
	}
	hash := fnv.New64a()
	hash.Write(key)
	return int64(hash.Sum64()>>3) * 2
}

// lockHolder is 0 if there is none, or it is in another PID namespace.
func lockHolder(file int, offset int64) int {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	if unix.FcntlFlock(uintptr(file), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}

func startLender(file int, offset int64, ids idmap.Map) int {
	mapped, err := step.NewEvent()
	if err != nil {
		return -1
	}
	defer unix.Close(int(mapped))
	l, awaited := step.NewList(12, false), &unix.PollFd{Fd: int32(mapped), Events: unix.POLLIN}
	closeAllBut(l, 0, file, int(mapped))
	l.Add("", unix.SYS_SETSID)
	l.Add("", unix.SYS_CHDIR, "/")
	l.Add("", unix.SYS_PRCTL, unix.PR_SET_NAME, "kern-lender")
	l.UnblockSignals()
	l.Add("", unix.SYS_PPOLL, awaited, 1, new(unix.NsecToTimespec(int64(lenderLife))), 0)
	l.SkipIfZero(&awaited.Revents, 2)
	l.Add("", unix.SYS_FCNTL, file, unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1})
	l.Add("", unix.SYS_PPOLL, 0, 0, new(unix.NsecToTimespec(int64(lenderLife))), 0)
	pid, pidfd, err := l.Orphan("start a lender", unix.CLONE_NEWUSER)
	if err != nil {
		return -1
	}
	defer unix.Close(pidfd)
	users, err := openUsers(pid)
	if err != nil || unix.PidfdSendSignal(pidfd, 0, nil, 0) != nil || ids.Start(pid)() != nil || mapped.Raise() != nil {
		unix.Close(users)
		return -1
	}
	return users
}

func openUsers(pid int) (int, error) {
	return unix.Open("/proc/"+strconv.Itoa(pid)+"/ns/user", unix.O_CLOEXEC, 0)
}

// closeAllBut closes the descriptors from first on, except for two.
func closeAllBut(l *step.List, first, one, other int) {
	for _, kept := range []int{min(one, other), max(one, other), math.MaxInt32} {
		if first < kept {
			l.Add("", unix.SYS_CLOSE_RANGE, first, kept-1, 0)
		}
		first = kept + 1
	}
}
