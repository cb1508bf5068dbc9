package main

import (
	"runtime"
	"sync"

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

func mapAndTouch(fd, size, flags, advice int) {
	memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	check(err)
	_ = unix.Madvise(memory, advice) // not every kernel has huge pages
	touch(memory)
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
