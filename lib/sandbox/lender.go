package sandbox

import (
	"encoding/binary"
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
	// the pid of one that is ready, and on the second lets only one be made. Each kind of spare has one, for its holder.
	lenderFile = "lender"

	// lenderLife is short, since its lock keeps the state's file system from being unmounted.
	lenderLife = time.Second
)

// borrow finds what a box can have from earlier starts: a spare for the image, if one is named, or else a lender.
func (b *Box) borrow(dir state.Dir, expected idmap.Map, image string) {
	path := string(dir) + "/" + lenderFile
	file, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		_ = unix.Mknod(path, unix.S_IFREG|0o600, 0)
		return
	}
	defer unix.Close(file)
	ids := expected.Unchanged() // so that the box reads the same map as without a lender
	key := lenderKey(ids)
	if image != "" {
		offset := digest(spareKey(key, image))
		if holder, _ := openHolder(file, offset); holder < 0 {
			b.holderOffset = offset
		} else if b.spare = takeSpare(holder); b.spare != nil {
			b.own = append(b.own, b.spare.fds[:]...)
			b.parent = &parent{users: b.spare.fds[spareUsers], network: b.spare.fds[spareNetwork], ipc: b.spare.fds[spareIPC]}
			Phase("take a spare")
			return
		}
	}
	if lender := findLender(file, path, digest(key), ids); lender >= 0 {
		b.own, b.parent = append(b.own, lender), &parent{users: lender, ids: ids}
		Phase("borrow the ids from a lender")
	}
}

// findLender returns the user namespace of a lender, or -1. It makes one if the last start that had none was a moment ago.
func findLender(file int, path string, offset int64, ids idmap.Map) int {
	if holder, pid := openHolder(file, offset); holder >= 0 {
		defer unix.Close(holder)
		if users := openUsers(pid, holder); users >= 0 {
			return users
		}
	}
	var stat unix.Stat_t
	if unix.Fstat(file, &stat) != nil || unix.UtimesNano(path, nil) != nil || time.Since(time.Unix(stat.Mtim.Unix())).Abs() > lenderLife ||
		unix.FcntlFlock(uintptr(file), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: offset + 1, Len: 1}) != nil {
		return -1
	}
	return startLender(file, offset, ids)
}

// lenderKey keeps apart callers that differ in anything which the helpers heed, or a user namespace takes from its maker.
func lenderKey(ids idmap.Map) []byte {
	noNewPrivileges, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	key := appendIdentity([]byte(ids.Key()+strconv.Itoa(noNewPrivileges)), "/proc/self/ns/user")
	for _, resource := range []int{unix.RLIMIT_NPROC, unix.RLIMIT_MSGQUEUE, unix.RLIMIT_SIGPENDING, unix.RLIMIT_MEMLOCK} {
		var limit unix.Rlimit
		_ = unix.Getrlimit(resource, &limit) // of itself
		key = strconv.AppendUint(append(key, ' '), limit.Cur, 36)
	}
	return key
}

func appendIdentity(key []byte, path string) []byte {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat) // without /proc no box starts
	return binary.NativeEndian.AppendUint64(binary.NativeEndian.AppendUint64(key, stat.Dev), stat.Ino)
}

// digest is even, and can be an offset in lenderFile.
func digest(key []byte) int64 {
	hash := fnv.New64a()
	hash.Write(key)
	return int64(hash.Sum64()>>3) * 2
}

// openHolder returns a pidfd of the process that has a lock, or -1.
func openHolder(file int, offset int64) (pidfd, pid int) {
	if pid = lockHolder(file, offset); pid <= 0 {
		return -1, 0
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err == nil && lockHolder(file, offset) == pid { // so the number has not passed to another process
		return pidfd, pid
	}
	unix.Close(pidfd)
	return -1, 0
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
	l, awaited := step.NewList(12, false), []unix.PollFd{{Fd: int32(mapped)}}
	leaveCaller(l, "kern-lender", file, int(mapped))
	l.UnblockSignals()
	l.AwaitFor(lenderLife, awaited)
	l.SkipIfZero(&awaited[0].Revents, 2)
	l.Add("", unix.SYS_FCNTL, file, unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1})
	l.AwaitFor(lenderLife, nil)
	pid, pidfd, err := l.Orphan("start a lender", unix.CLONE_NEWUSER)
	if err != nil {
		return -1
	}
	defer unix.Close(pidfd)
	users := openUsers(pid, pidfd)
	if users < 0 || ids.Start(pid)() != nil || mapped.Raise() != nil {
		unix.Close(users)
		return -1
	}
	return users
}

// openUsers returns a process's user namespace, or -1.
func openUsers(pid, pidfd int) int {
	users, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/ns/user", unix.O_CLOEXEC, 0)
	if err != nil || unix.PidfdSendSignal(pidfd, 0, nil, 0) != nil {
		unix.Close(users)
		return -1
	}
	return users
}

// leaveCaller starts the list of a process that outlives the launcher, and keeps two of its descriptors.
func leaveCaller(l *step.List, name string, one, other int) {
	closeAllBut(l, 0, one, other)
	l.Add("", unix.SYS_SETSID)
	l.Add("", unix.SYS_CHDIR, "/")
	l.Add("", unix.SYS_PRCTL, unix.PR_SET_NAME, name)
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
