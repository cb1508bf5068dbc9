package probe

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// take gets so many megabytes or threads, and says so if it still has them after a while.
func take(what string, amount, seconds int) error {
	fmt.Println(StartedLine)
	debug.SetTraceback("none") // Go gives up when it cannot have a thread
	var taken sync.WaitGroup
	for range amount {
		if what == "tasks" {
			taken.Add(1)
			go func() {
				runtime.LockOSThread()
				taken.Done()
				select {}
			}()
			continue
		}
		memory, err := unix.Mmap(-1, 0, 1<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		if err != nil {
			return err
		}
		for i := 0; i < len(memory); i += os.Getpagesize() {
			memory[i] = 1
		}
	}
	taken.Wait()
	time.Sleep(time.Duration(seconds) * time.Second)
	fmt.Println(HeldLine)
	return nil
}

// execWithout runs a program as on a host that forbids one call.
func execWithout(call int, command []string) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(call), Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
		return errno
	}
	return unix.Exec(command[0], command, os.Environ())
}
