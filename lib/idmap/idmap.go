// Package idmap works out which host ids a user namespace may use, and gives them to it.
package idmap

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strconv"
)

// An Extent maps Count consecutive ids, starting at Box inside the namespace and at Host outside.
type Extent struct {
	Box   uint32 `json:"box"`
	Host  uint32 `json:"host"`
	Count uint32 `json:"count"`
}

func (e Extent) String() string { return fmt.Sprintf("%d+%d=%d", e.Box, e.Count, e.Host) }

// Extents is the mapping of either user ids or group ids, sorted by Box.
type Extents []Extent

// Contains reports whether id exists inside the namespace.
func (extents Extents) Contains(id uint32) bool {
	return slices.ContainsFunc(extents, func(e Extent) bool { return id >= e.Box && id-e.Box < e.Count })
}

// Inside returns what a host id is called inside the namespace.
func (extents Extents) Inside(host uint32) (id uint32, ok bool) {
	for _, e := range extents {
		if host >= e.Host && host-e.Host < e.Count {
			return e.Box + host - e.Host, true
		}
	}
	return 0, false
}

// numbers lists the mapping as both the kernel and newuidmap take it.
func (extents Extents) numbers() []string {
	var numbers []string
	for _, e := range extents {
		for _, n := range [...]uint32{e.Box, e.Host, e.Count} {
			numbers = append(numbers, strconv.FormatUint(uint64(n), 10))
		}
	}
	return numbers
}

// An Owner is a user id and a group id.
type Owner struct {
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
}

func (o Owner) String() string { return fmt.Sprintf("%d:%d", o.UID, o.GID) }

// A Map is the whole mapping of a user namespace.
type Map struct {
	UIDs   Extents `json:"uids"`
	GIDs   Extents `json:"gids"`
	Caller Owner   `json:"caller"` // who the caller is inside
}

// Single reports whether the caller's ids are the only ones in the namespace.
func (m Map) Single() bool { return len(m.UIDs) == 1 && len(m.GIDs) == 1 }

func (m Map) String() string {
	return fmt.Sprintf("users %v, groups %v", m.UIDs, m.GIDs)
}

// Contains reports whether both of the owner's ids exist inside the namespace.
func (m Map) Contains(o Owner) bool { return m.UIDs.Contains(o.UID) && m.GIDs.Contains(o.GID) }

// Key names the way in which owners inside translate to owners on disk. Files
// unpacked under one key look right only in a namespace with the same key.
func (m Map) Key() string {
	if m.Single() {
		return "flat"
	}
	hash := fnv.New64a()
	for _, n := range slices.Concat(m.UIDs.numbers(), []string{"/"}, m.GIDs.numbers()) {
		hash.Write([]byte(n + " "))
	}
	return strconv.FormatUint(hash.Sum64(), 36)
}

// Map gives the caller the ids of inside, and numbers the pool's other ids
// from 0 around them. Owner{} gives the usual map, where the caller is root.
func (p Pool) Map(inside Owner) Map {
	return Map{
		UIDs:   arrange(inside.UID, p.caller.UID, p.uids),
		GIDs:   arrange(inside.GID, p.caller.GID, p.gids),
		Caller: inside,
	}
}

// Usual is the map of the same ids in which the caller is root.
func (m Map) Usual() Map {
	if m.Caller == (Owner{}) {
		return m
	}
	others := func(extents Extents, inside uint32) (caller uint32, spans []span) {
		for _, e := range extents {
			if last := len(spans) - 1; e.Box == inside {
				caller = e.Host
			} else if last >= 0 && e.Box == inside+1 && spans[last].first+spans[last].count == e.Host {
				spans[last].count += e.Count // as it was before the caller's id split it
			} else {
				spans = append(spans, span{e.Host, e.Count})
			}
		}
		return caller, spans
	}
	var pool Pool
	pool.caller.UID, pool.uids = others(m.UIDs, m.Caller.UID)
	pool.caller.GID, pool.gids = others(m.GIDs, m.Caller.GID)
	return pool.Map(Owner{})
}

func arrange(callerInside, caller uint32, spans []span) Extents {
	extents := Extents{{callerInside, caller, 1}}
	next := uint32(0)
	for _, s := range spans {
		for s.count > 0 {
			if next == callerInside {
				next++
			}
			count := s.count
			if next < callerInside {
				count = min(count, callerInside-next)
			}
			extents = extents.with(Extent{next, s.first, count})
			next, s = next+count, span{s.first + count, s.count - count}
		}
	}
	return extents
}

// with adds an extent in its place. Each kind of sort adds 15 kB to two of a board's programs.
func (extents Extents) with(e Extent) Extents {
	at, _ := slices.BinarySearchFunc(extents, e, func(a, b Extent) int { return cmp.Compare(a.Box, b.Box) })
	return slices.Insert(extents, at, e)
}

// Unchanged is the map of the same host ids in which each keeps its number.
// Any map of those ids then holds, as it is, for a namespace within.
func (m Map) Unchanged() Map {
	keep := func(extents Extents) (kept Extents) {
		for _, e := range extents {
			kept = kept.with(Extent{e.Host, e.Host, e.Count})
		}
		return kept
	}
	return Map{keep(m.UIDs), keep(m.GIDs), Caller()}
}

// PingRange is the range of groups that may ping. The kernel compares host
// ids, yet wants the ends in order inside too, so where the caller's group lies
// above its subordinate ones only the extent that holds gid can be named.
func (extents Extents) PingRange(gid uint32) string {
	byHost := func(a, b Extent) int { return cmp.Compare(a.Host, b.Host) }
	first, last := slices.MinFunc(extents, byHost), slices.MaxFunc(extents, byHost)
	if first.Box > last.Box {
		first = extents[slices.IndexFunc(extents, func(e Extent) bool { return Extents{e}.Contains(gid) })]
		last = first
	}
	return strconv.Itoa(int(first.Box)) + " " + strconv.Itoa(min(int(last.Box)+int(last.Count)-1, math.MaxInt32))
}
