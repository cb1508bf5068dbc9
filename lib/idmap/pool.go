package idmap

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"kern/lib/state"
)

// A Pool is the host ids that the caller may hand to a user namespace.
type Pool struct {
	caller     Owner
	uids, gids []span // without the caller's own

	// Lack says why the pool holds the caller's ids alone, and how to get more.
	// It is empty when there is a range.
	Lack string
}

type span struct{ first, count uint32 }

// Caller is the caller's ids on the host.
func Caller() Owner { return Owner{uint32(os.Geteuid()), uint32(os.Getegid())} }

// Own is the pool of the caller's ids alone, which needs no helper.
func Own() Pool { return Pool{caller: Caller()} }

// Available is every id that the caller can map: for root, those of its own
// namespace, and for anyone else, the subordinate ranges.
func Available() (Pool, error) {
	pool := Own()
	var uids, gids []span
	var uidErr, gidErr error
	if pool.caller.UID == 0 {
		uids, uidErr = mappedSpans("/proc/self/uid_map")
		gids, gidErr = mappedSpans("/proc/self/gid_map")
		pool.Lack = "the user namespace that kern runs in has a single id; give it a range"
	} else {
		uid := strconv.FormatUint(uint64(pool.caller.UID), 10)
		name := loginName(uid)
		uids, uidErr = subordinateSpans("/etc/subuid", name, uid)
		gids, gidErr = subordinateSpans("/etc/subgid", name, uid)
		pool.Lack = "you have no subordinate ids; add a range of 65536 for " + name + " to /etc/subuid and /etc/subgid"
	}
	if err := errors.Join(uidErr, gidErr); err != nil {
		return Pool{}, err
	}
	uids, gids = disjoint(uids, pool.caller.UID), disjoint(gids, pool.caller.GID)
	if len(uids) == 0 || len(gids) == 0 {
		return pool, nil
	}
	if pool.caller.UID != 0 && (uidHelper() == "" || gidHelper() == "") {
		pool.Lack = missingHelpers
		return pool, nil
	}
	pool.uids, pool.gids, pool.Lack = uids, gids, ""
	return pool, nil
}

const missingHelpers = "newuidmap and newgidmap are missing; install the uidmap (or shadow-utils) package"

var (
	uidHelper = sync.OnceValue(func() string { return findHelper("newuidmap") })
	gidHelper = sync.OnceValue(func() string { return findHelper("newgidmap") })
)

// findHelper tries the usual place first, so that the map, and with it the
// owners of stored files, does not depend on the caller's PATH.
func findHelper(name string) string {
	for _, candidate := range []string{"/usr/bin/" + name, name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

// loginName falls back on the environment for accounts that only a directory
// service knows. The helpers check the claim.
func loginName(uid string) string {
	passwd, _ := state.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(passwd)) {
		name, rest, _ := strings.Cut(line, ":")
		if _, rest, _ = strings.Cut(rest, ":"); strings.HasPrefix(rest, uid+":") {
			return name
		}
	}
	return cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"), uid)
}

func subordinateSpans(path, name, uid string) ([]span, error) {
	content, err := state.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading subordinate ids: %w", err)
	}
	var spans []span
	for line := range strings.Lines(string(content)) {
		owner, numbers, _ := strings.Cut(strings.TrimSpace(line), ":")
		if owner != name && owner != uid {
			continue
		}
		first, count, _ := strings.Cut(numbers, ":")
		s, ok := parseSpan(first, count)
		if !ok {
			return nil, fmt.Errorf("%s: line %q is not NAME:FIRST:COUNT; correct it", path, strings.TrimSpace(line))
		}
		spans = append(spans, s)
	}
	return spans, nil
}

func mappedSpans(path string) ([]span, error) {
	extents, err := readExtents(path)
	if err != nil {
		return nil, fmt.Errorf("reading this user namespace's ids: %w", err)
	}
	var spans []span
	for _, e := range extents {
		spans = append(spans, span{e.Box, e.Count})
	}
	return spans, nil
}

func parseSpan(first, count string) (span, bool) {
	f, firstErr := strconv.ParseUint(first, 10, 32)
	c, countErr := strconv.ParseUint(count, 10, 32)
	return span{uint32(f), uint32(c)}, firstErr == nil && countErr == nil && f+c <= math.MaxUint32
}

// disjoint drops the caller's id and any repeats, since the kernel refuses a
// map that names a host id twice. The order of the rest is kept.
func disjoint(spans []span, caller uint32) []span {
	taken := []span{{caller, 1}}
	for _, s := range spans {
		parts := []span{s}
		for _, t := range taken {
			parts = subtract(parts, t)
		}
		taken = append(taken, parts...)
	}
	return taken[1:]
}

func subtract(spans []span, hole span) []span {
	var rest []span
	for _, s := range spans {
		end := s.first + s.count
		if before := min(end, hole.first); before > s.first {
			rest = append(rest, span{s.first, before - s.first})
		}
		if after := max(s.first, hole.first+hole.count); after < end {
			rest = append(rest, span{after, end - after})
		}
	}
	return rest
}

// RealRoot reports whether the caller is the host's root, and not only root of
// a user namespace. /proc belongs to the former wherever it is mounted.
func RealRoot() bool {
	var proc syscall.Stat_t
	return os.Geteuid() == 0 && (syscall.Stat("/proc", &proc) != nil || proc.Uid == 0)
}
