package workspace

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// leastCharge makes empty files count, since they use up inodes, and memory here.
	leastCharge = 4 << 10
	// A folder whose path is too long to report is not entered, and counts as more than any cap.
	maxPathLength = unix.PathMax
	tooDeepCharge = 1 << 51
)

// An index knows every file of the workspace. inotify says which names to look at again,
// so an update costs as much as what has changed. Without inotify, each looks at everything.
type index struct {
	notifier
	top        *folder
	used       int64
	inodes     map[identity]inode
	largest    int64
	tooDeep    int
	distrusted bool
	logs       map[*Log]struct{}
}

type folder struct {
	parent   *folder
	name     string
	prefix   string // its path, with a final slash unless that is empty
	watch    int
	entries  map[string]entry
	suspects map[string]suspicion
}

type identity struct{ device, number uint64 }

type entry struct {
	identity
	mode     uint32
	size     int64
	modified unix.Timespec
	folder   *folder
}

func (e entry) isFile() bool { return e.mode != 0 && e.mode&unix.S_IFMT != unix.S_IFDIR }

// An inode's bytes count once, and each further name as an empty file does.
type inode struct{ bytes, names int64 }

func (n inode) cost() int64 { return n.bytes + max(0, n.names-1)*leastCharge }

// size is the sum of the sizes of all files below f.
func (f *folder) size() (bytes int64) {
	for _, e := range f.entries {
		if e.isFile() {
			bytes += e.size
		} else {
			bytes += e.folder.size()
		}
	}
	return bytes
}

func newIndex() *index {
	return &index{notifier: newNotifier(), top: newFolder(nil, ""), inodes: map[identity]inode{}, logs: map[*Log]struct{}{}}
}

func newFolder(parent *folder, name string) *folder {
	f := &folder{parent: parent, name: name, entries: map[string]entry{}}
	if parent != nil {
		f.prefix = parent.prefix + name + "/"
	}
	return f
}

func (x *index) update(root int) {
	if everything := x.collect() || x.distrusted; everything || len(x.top.suspects) > 0 {
		x.visit(root, ".", x.top, everything)
	}
	x.distrusted = false
}

// visit looks at a folder's suspects or, if thorough, at all that is or was below it.
func (x *index) visit(parent int, name string, f *folder, thorough bool) {
	suspects := f.suspects
	f.suspects = nil
	dir := openFolder(parent, name, 0o500)
	if dir == nil {
		x.unwatch(f) // so that the next visit is thorough
		return
	}
	defer dir.Close()
	fd := int(dir.Fd())
	names := slices.Collect(maps.Keys(suspects))
	if thorough = thorough || f.watch == 0; thorough {
		x.watch(fd, f) // first, so that nothing falls between the listing and the events
		names, _ = dir.Readdirnames(0)
		if len(f.entries) > 0 {
			names = slices.AppendSeq(names, maps.Keys(f.entries))
			slices.Sort(names)
			names = slices.Compact(names)
		}
	}
	for _, name := range names {
		x.examine(fd, f, name, suspects[name], thorough)
	}
}

func (x *index) examine(fd int, f *folder, name string, suspected suspicion, thorough bool) {
	var stat unix.Stat_t
	if err := unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err == unix.ENOENT {
		x.forget(f, name)
		return
	} else if err != nil { // a box has closed the folder this very moment
		f.suspect(name, suspected)
		return
	}
	old := f.entries[name]
	now := entry{identity: identity{stat.Dev, stat.Ino}, mode: stat.Mode, size: stat.Size, modified: stat.Mtim}
	if old.mode != 0 && old.isFile() != now.isFile() {
		x.forget(f, name)
		old = entry{}
	}
	if old.mode != 0 {
		x.charge(old.identity, -1, x.inodes[old.identity].bytes)
	}
	x.charge(now.identity, +1, max(stat.Blocks*512, leastCharge))

	if now.isFile() {
		x.largest = max(x.largest, now.size)
		// Two writes can leave the same size and time.
		if f.entries[name] = now; now != old || suspected&written != 0 {
			x.record(f.prefix+name, old, now)
		}
		return
	}
	if now.folder = old.folder; now.folder == nil {
		now.folder = newFolder(f, name)
		x.countDepth(now.folder, +1)
	}
	if f.entries[name] = now; len(now.folder.prefix) <= maxPathLength {
		x.visit(fd, name, now.folder, thorough || suspected&replaced != 0)
	}
}

func (x *index) forget(f *folder, name string) {
	old, known := f.entries[name]
	if !known {
		return
	}
	delete(f.entries, name)
	x.charge(old.identity, -1, x.inodes[old.identity].bytes)
	if old.isFile() {
		x.record(f.prefix+name, old, entry{})
		return
	}
	x.unwatch(old.folder)
	x.countDepth(old.folder, -1)
	for name := range old.folder.entries {
		x.forget(old.folder, name)
	}
}

func (x *index) charge(id identity, names, bytes int64) {
	node := x.inodes[id]
	x.used -= node.cost()
	if node.names += names; node.names == 0 {
		delete(x.inodes, id)
		return
	}
	node.bytes = bytes
	x.used, x.inodes[id] = x.used+node.cost(), node
}

// countDepth charges once for any number of folders that are too deep, so that the sum cannot overflow.
func (x *index) countDepth(f *folder, change int) {
	if len(f.prefix) > maxPathLength {
		before := min(x.tooDeep, 1)
		x.tooDeep += change
		x.used += int64(min(x.tooDeep, 1)-before) * tooDeepCharge
	}
}
