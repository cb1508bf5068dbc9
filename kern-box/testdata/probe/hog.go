package main

import (
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// hog takes memory in one of the ways that a watch must see, as fast as it can.
func hog(way string, size int) {
	switch way {
	case "anonymous":
		mapAndTouch(-1, size, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS, unix.MADV_NOHUGEPAGE)
	case "huge":
		mapAndTouch(-1, size, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS, unix.MADV_HUGEPAGE)
	case "threads":
		var all sync.WaitGroup
		for range runtime.NumCPU() {
			all.Go(func() {
				mapAndTouch(-1, size/runtime.NumCPU(), unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE, unix.MADV_NORMAL)
			})
		}
		all.Wait()
	case "forks": // each child keeps the pages that its parent goes on to replace, so all stay the same size
		const part = 24 << 20
		memory := mapAndTouch(-1, part, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS, unix.MADV_NOHUGEPAGE)
		for ; size > part; size -= part {
			if pid, _, _ := unix.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0); pid == 0 {
				break
			}
			touch(memory)
		}
		// The runtime is gone from a child, and in the parent it would touch more pages.
		rest := unix.Timespec{Sec: 20}
		for errno := unix.EINTR; errno == unix.EINTR; {
			_, _, errno = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&rest)), uintptr(unsafe.Pointer(&rest)), 0)
		}
		unix.RawSyscall(unix.SYS_EXIT_GROUP, 0, 0, 0)
	case "shared":
		mapAndTouch(-1, size, unix.MAP_SHARED|unix.MAP_ANONYMOUS, unix.MADV_NORMAL)
	case "memfd":
		fd, err := unix.MemfdCreate("hog", 0)
		check(err)
		check(unix.Fallocate(fd, 0, 0, int64(size)))
		// Part is mapped too, and must not be counted twice.
		mapAndTouch(fd, min(size, 48<<20), unix.MAP_SHARED, unix.MADV_NORMAL)
	case "segment": // all but the last are left behind, mapped by nobody
		const part = 24 << 20
		for ; size > 0; size -= part {
			id, err := unix.SysvShmGet(unix.IPC_PRIVATE, min(size, part), 0o600)
			check(err)
			memory, err := unix.SysvShmAttach(id, 0, 0)
			check(err)
			if touch(memory); size > part {
				check(unix.SysvShmDetach(memory))
			}
		}
	}
}

// churn holds little but allocates all the time, so that a watch keeps measuring.
func churn() {
	for {
		memory, err := unix.Mmap(-1, 0, 1<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		check(err)
		touch(memory)
		check(unix.Munmap(memory))
	}
}

func mapAndTouch(fd, size, flags, advice int) []byte {
	memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	check(err)
	_ = unix.Madvise(memory, advice) // not every kernel has huge pages
	touch(memory)
	return memory
}

func touch(memory []byte) {
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
