package procfs

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Pages is memory that has no file on a disk behind it, in bytes.
type Pages struct {
	Private int64 // though a fork may share it until it is written
	Shared  int64
	Swapped int64
}

// Add adds other to p.
func (p *Pages) Add(other Pages) {
	p.Private, p.Shared, p.Swapped = p.Private+other.Private, p.Shared+other.Shared, p.Swapped+other.Swapped
}

// A Footprint is all that one process has mapped, whoever else has too.
type Footprint struct {
	Pages
	PageTables  int64
	Cached      int64 // of files on a disk
	PID, Parent int
	Family      uint64 // the same for all that were forked since one exec; 0 where the kernel hides it, as during an exec
	Unused      bool   // it has hardly touched a page itself

	thread int // one that lives
}

// fewFaults is more than a process takes between vfork and exec.
const fewFaults = 100

// Footprint is cheap: it reads counters that the kernel keeps anyway.
func (d Dir) Footprint(pid int) (Footprint, bool) {
	// In this order, a process that execs or exits meanwhile cannot bring its old family's pages to another.
	thread, s, status := pid, d.stat(pid), d.read(pid, "status")
	// A first thread that has ended shows no memory, though the others go on.
	if value(status, "RssAnon") == "" {
		if threads := d.threads(pid); len(threads) > 1 {
			thread = threads[len(threads)-1]
			s, status = d.stat(thread), d.read(thread, "status")
		}
	}
	return Footprint{
		Pages:      Pages{number(status, "RssAnon") << 10, number(status, "RssShmem") << 10, number(status, "VmSwap") << 10},
		PageTables: number(status, "VmPTE") << 10,
		Cached:     number(status, "RssFile") << 10,
		PID:        pid, Parent: int(s.number(4)), Family: uint64(s.number(28)), Unused: s.number(10) < fewFaults, thread: thread,
	}, len(s) > 0
}

// Stayed reports whether a process has neither ended nor executed another program since its footprint was taken.
func (d Dir) Stayed(print Footprint) bool {
	s := d.stat(print.thread)
	return len(s) > 0 && uint64(s.number(28)) == print.Family
}

// A Mapping is the file behind part of an address space.
type Mapping struct {
	Device, Inode uint64
	Path          string
}

// Share is a process's part of its footprint, with each page divided among its users and some files left out.
func (d Dir) Share(print Footprint, leaveOut func(Mapping) bool) Pages {
	rollup := d.read(print.thread, "smaps_rollup")
	if rollup == "" { // it has gone, or hides behind a set-uid program
		again, _ := d.Footprint(print.PID)
		return again.Pages
	}
	share := Pages{number(rollup, "Pss_Anon") << 10, number(rollup, "Pss_Shmem") << 10, number(rollup, "SwapPss") << 10}
	if share.Shared == 0 {
		return share
	}
	var mapping Mapping
	for line := range strings.Lines(d.read(print.thread, "smaps")) {
		if pss, found := strings.CutPrefix(line, "Pss:"); found && mapping.Inode != 0 && leaveOut(mapping) {
			kilobytes, _ := strconv.ParseInt(strings.Trim(pss, " kB\n"), 10, 64)
			share.Shared = max(0, share.Shared-kilobytes<<10)
		} else if line[0] < 'A' || line[0] > 'Z' {
			mapping = parseMapping(line)
		}
	}
	return share
}

func parseMapping(line string) (mapping Mapping) {
	fields := strings.Fields(line)
	if len(fields) < 6 {
		return mapping
	}
	majorText, minorText, _ := strings.Cut(fields[3], ":")
	major, _ := strconv.ParseUint(majorText, 16, 32)
	minor, _ := strconv.ParseUint(minorText, 16, 32)
	inode, _ := strconv.ParseUint(fields[4], 10, 64)
	// A System V segment shows its id there, which may be 0.
	return Mapping{unix.Mkdev(uint32(major), uint32(minor)), max(inode, 1), fields[5]}
}

// Allocated is all the bytes that the host has allocated since it started, or 0 if it does not say.
func Allocated() (bytes int64) {
	for _, zone := range strings.Split(Host.readFile("vmstat"), "\npgalloc_")[1:] {
		line, _, _ := strings.Cut(zone, "\n")
		pages, _ := strconv.ParseInt(line[strings.IndexByte(line, ' ')+1:], 10, 64)
		bytes += pages * int64(os.Getpagesize())
	}
	return bytes
}
