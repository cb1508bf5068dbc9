package limit

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/procfs"
	"kern/lib/step"
)

// sharedFiles measures the files in memory, which need be in no process's address space.
type sharedFiles struct {
	tmpfsDevices map[uint64]bool
	hasSegments  bool
	memfds       map[uint64]int64 // sizes, by inode
	hostShared   int64            // when memfds was made
	trusted      bool             // memfds is from an earlier measure
}

// rescanStep is the change in the host's shared memory after which descriptors are looked through again.
const rescanStep = 1 << 20

func (f *sharedFiles) measure(subject Subject, pids []int) (total int64) {
	f.tmpfsDevices = map[uint64]bool{}
	for _, fd := range subject.Tmpfs {
		var fs unix.Statfs_t
		var stat unix.Stat_t
		if unix.Fstatfs(fd, &fs) == nil && unix.Fstat(fd, &stat) == nil && fs.Blocks > fs.Bfree {
			total += int64(fs.Blocks-fs.Bfree) * fs.Bsize
			f.tmpfsDevices[stat.Dev] = true
		}
	}
	segments := segmentBytes(subject.SysV)
	total, f.hasSegments = total+segments, segments > 0

	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // cannot fail
	shared := int64(host.Sharedram) * int64(host.Unit)
	if f.trusted = f.memfds != nil && max(shared-f.hostShared, f.hostShared-shared) < rescanStep; !f.trusted {
		f.hostShared, f.memfds = shared, findMemfds(subject, pids)
	}
	for _, size := range f.memfds {
		total += size
	}
	return total
}

// forgetOld drops memfds that the last measure took on trust, as one may have closed while other shared memory grew.
func (f *sharedFiles) forgetOld() (forgot bool) {
	if forgot = f.trusted && len(f.memfds) > 0; forgot {
		f.memfds = nil
	}
	return forgot
}

// counted reports whether measure has included the file behind a mapping.
func (f *sharedFiles) counted(mapping procfs.Mapping) bool {
	if mapping.Device != memfdDevice() {
		return f.tmpfsDevices[mapping.Device]
	} else if strings.HasPrefix(mapping.Path, "/SYSV") {
		return f.hasSegments
	}
	return f.memfds[mapping.Inode] > 0
}

// segmentBytes adds the last two columns of /proc/sysvipc/shm, rss and swap.
func segmentBytes(fd int) (total int64) {
	var table []byte
	for chunk := make([]byte, 4096); fd != 0; {
		n, _ := unix.Pread(fd, chunk, int64(len(table)))
		if n <= 0 {
			break
		}
		table = append(table, chunk[:n]...)
	}
	for line := range strings.Lines(string(table)) {
		columns := strings.Fields(line)
		for _, column := range columns[max(0, len(columns)-2):] {
			n, _ := strconv.ParseInt(column, 10, 64) // 0 in the heading
			total += n
		}
	}
	return total
}

// memfdDevice is the kernel's internal tmpfs, which also holds System V segments and shared anonymous mappings.
var memfdDevice = sync.OnceValue(func() uint64 {
	var stat unix.Stat_t
	if fd, err := unix.MemfdCreate("", unix.MFD_CLOEXEC); err == nil {
		_ = unix.Fstat(fd, &stat) // of an open descriptor
		unix.Close(fd)
	}
	return stat.Dev
})

// scanBatch bounds the descriptors that a scan holds open.
const scanBatch = 128

// findMemfds works through helpers, since only a process in the box's user namespace may list another user's descriptors.
func findMemfds(subject Subject, pids []int) map[uint64]int64 {
	memfds := map[uint64]int64{}
	for len(pids) > 0 {
		dirs := make([]step.Slot, min(len(pids), scanBatch))
		opening, looking := step.NewList(len(dirs)+1, false), step.NewList(16*len(dirs), false)
		subject.Enter(opening)
		subject.Enter(looking)
		for i := range dirs {
			opening.Add("", unix.SYS_OPENAT, int(subject.Proc), strconv.Itoa(pids[i])+"/fd", unix.O_DIRECTORY|unix.O_CLOEXEC).Into(&dirs[i]).TolerateAll()
		}
		_ = opening.Run() // fails only as the box ends
		var found []*unix.Statx_t
		for i := range dirs {
			for _, name := range listFDs(int(dirs[i])) {
				found = append(found, new(unix.Statx_t))
				looking.Add("", unix.SYS_STATX, &dirs[i], name, unix.AT_STATX_DONT_SYNC, unix.STATX_INO|unix.STATX_BLOCKS, found[len(found)-1]).TolerateAll()
			}
		}
		_ = looking.Run() // likewise
		opening.CloseSlots()
		for _, file := range found {
			if file.Blocks > 0 && unix.Mkdev(file.Dev_major, file.Dev_minor) == memfdDevice() {
				memfds[file.Ino] = int64(file.Blocks) * 512
			}
		}
		pids = pids[len(dirs):]
	}
	return memfds
}

func listFDs(dir int) []string {
	if dir == 0 {
		return nil
	}
	own, err := unix.FcntlInt(uintptr(dir), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(own), "fd")
	defer file.Close()
	names, _ := file.Readdirnames(0) // none, of a process that has gone
	return names
}
