// Command probe asks the kernel what a shell cannot.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

func main() {
	var numbers [7]uintptr
	for i, word := range os.Args[2:min(len(os.Args), 2+len(numbers))] {
		n, _ := strconv.ParseUint(word, 0, 64)
		numbers[i] = uintptr(n)
	}
	switch os.Args[1] {
	case "call": // NUMBER ARG...
		_, _, errno := syscall.RawSyscall6(numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5], numbers[6])
		fmt.Println(int(errno))
	case "ping":
		_, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM, syscall.IPPROTO_ICMP)
		fmt.Println(err)
	case "bind": // PORT
		fd, _ := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
		fmt.Println(syscall.Bind(fd, &syscall.SockaddrInet4{Port: int(numbers[0]), Addr: [4]byte{127, 0, 0, 1}}))
	case "daemonize": // UID; as the entrypoints of database images do
		runtime.LockOSThread()
		syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_PDEATHSIG, 0, 0)
		fmt.Println(syscall.Setuid(int(numbers[0])))
		fmt.Println(syscall.Exec("/bin/sh", []string{"sh", "-c", "setsid sleep 1000 & echo ready; wait"}, nil))
	case "anonymous", "huge", "threads", "forks", "shared", "memfd", "segment": // MEGABYTES MILLISECONDS
		hog(os.Args[1], int(numbers[0])<<20)
		fmt.Println("held")
		time.Sleep(time.Duration(numbers[1]) * time.Millisecond)
	case "spawn": // MEGABYTES TIMES; each child starts in its parent's memory
		hog("anonymous", int(numbers[0])<<20)
		go churn()
		var all sync.WaitGroup
		for range 4 {
			all.Go(func() {
				for range numbers[1] / 4 {
					check(exec.Command("/bin/true").Run())
				}
			})
		}
		all.Wait()
	case "dns": // ADDRESS NAME=ADDRESS...
		serveDNS(os.Args[2], os.Args[3:])
	case "datagram":
		datagram(os.Args[2])
	case "slow":
		slow()
	case "flood": // NETWORK ADDRESS BYTES
		flood(os.Args[2], os.Args[3], int(numbers[2]))
	case "insist": // ADDRESS
		insist(os.Args[2])
	case "bulk": // PORT
		bulk(os.Args[2])
	case "rate": // ADDRESS
		rate(os.Args[2])
	case "pipe": // ADDRESS
		pipe(os.Args[2])
	case "resolve": // TIMES NAME
		resolve(int(numbers[0]), os.Args[3])
	case "echo":
		echo()
	case "touch": // MEGABYTES
		touch(make([]byte, numbers[0]<<20))
	}
}
