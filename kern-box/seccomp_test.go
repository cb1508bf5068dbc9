package main

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

var ptraceCall = strconv.Itoa(unix.SYS_PTRACE)

const killed = "killed"

// answers makes each call in a box, and returns its errno or killed.
func (l login) answers(calls [][]uint64, flags ...string) []string {
	l.t.Helper()
	var script string
	for _, call := range calls {
		script += "/probe call " + strings.Trim(fmt.Sprint(call), "[]") + " || { [ $? = 159 ] && echo killed; }\n"
	}
	answers := strings.Fields(l.sh(script, flags...).Exits(0).Stdout)
	if len(answers) != len(calls) {
		l.t.Fatalf("%d answers to %d calls", len(answers), len(calls))
	}
	return answers
}

func TestSeccomp(t *testing.T) {
	const high = 1 << 32 // the kernel ignores these bits of an int
	errno := func(e unix.Errno) string { return strconv.Itoa(int(e)) }
	want := map[string][][]uint64{
		killed: {
			{unix.SYS_MOUNT}, {unix.SYS_UMOUNT2}, {unix.SYS_FSOPEN}, {unix.SYS_FSCONFIG}, {unix.SYS_FSMOUNT}, {unix.SYS_FSPICK},
			{unix.SYS_OPEN_TREE}, {unix.SYS_OPEN_TREE_ATTR}, {unix.SYS_MOVE_MOUNT}, {unix.SYS_MOUNT_SETATTR},
			{unix.SYS_PIVOT_ROOT}, {unix.SYS_SETNS}, {unix.SYS_UNSHARE},
			{unix.SYS_CLONE, unix.CLONE_NEWUSER}, {unix.SYS_CLONE, unix.CLONE_NEWNS}, {unix.SYS_CLONE, unix.CLONE_NEWNET},
			{unix.SYS_CLONE, unix.CLONE_NEWPID}, {unix.SYS_CLONE, unix.CLONE_NEWIPC}, {unix.SYS_CLONE, unix.CLONE_NEWUTS},
			{unix.SYS_CLONE, high | unix.CLONE_NEWCGROUP},
			{unix.SYS_PTRACE, 99}, {unix.SYS_PROCESS_VM_READV}, {unix.SYS_PROCESS_VM_WRITEV}, {unix.SYS_BPF},
			{unix.SYS_INIT_MODULE}, {unix.SYS_FINIT_MODULE}, {unix.SYS_DELETE_MODULE}, {unix.SYS_KEXEC_LOAD, 0, 0, 0, 1 << 15},
			{unix.SYS_KEXEC_FILE_LOAD}, {unix.SYS_REBOOT}, {unix.SYS_SWAPON}, {unix.SYS_SWAPOFF},
			{1<<30 | unix.SYS_GETPID},
		},
		errno(unix.ENOSYS): {
			{unix.SYS_IO_URING_SETUP}, {unix.SYS_IO_URING_ENTER}, {unix.SYS_IO_URING_REGISTER}, {unix.SYS_CLONE3},
			{unix.SYS_USERFAULTFD}, {unix.SYS_PERF_EVENT_OPEN}, {unix.SYS_KEYCTL}, {unix.SYS_ADD_KEY}, {unix.SYS_REQUEST_KEY},
			{unix.SYS_SYSLOG}, {unix.SYS_OPEN_BY_HANDLE_AT}, {9999}, {1<<32 - 1},
		},
		errno(unix.EPERM): {
			{unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM}, {unix.SYS_SOCKET, high | unix.AF_VSOCK, unix.SOCK_STREAM},
			{unix.SYS_IOCTL, 1, unix.TIOCSTI}, {unix.SYS_IOCTL, 1, high | unix.TIOCSTI}, {unix.SYS_IOCTL, 1, unix.TIOCLINUX},
		},
		errno(unix.ENOTTY): {{unix.SYS_IOCTL, 1, unix.TIOCGWINSZ}},
		"0":                {{unix.SYS_GETPID}, {unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM}, {unix.SYS_PERSONALITY, 1<<32 - 1}},
	}
	everyAccount(t, func(t *testing.T, l login) {
		probe, env := l.withProbe(), l.Env
		for _, mode := range []string{"allowlist", "denylist"} {
			l.Env = append(slices.Clip(env), "KERN_SECCOMP="+mode)
			for _, capabilities := range []string{"--cap-drop=ALL", "--cap-add=ALL"} {
				for answer, calls := range want {
					for i, got := range l.answers(calls, append(probe, capabilities)...) {
						equal(t, fmt.Sprint(mode, " ", capabilities, ": the answer to ", calls[i]), got, answer)
					}
				}
			}
		}
	})
}

func TestOnlyTheAllowlistHidesUnlistedCalls(t *testing.T) {
	l := user(t)
	probe := l.withProbe()
	calls := [][]uint64{{unix.SYS_SETHOSTNAME}, {unix.SYS_PERSONALITY, 0x40000}}
	equal(t, "the allowlist's answer", fmt.Sprint(l.answers(calls, probe...)), "[38 1]")
	equal(t, "the answer with SYS_ADMIN", l.answers(calls, append(probe, "--cap-add=SYS_ADMIN")...)[0], "0")
	l.Env = append(l.Env, "KERN_SECCOMP=denylist")
	equal(t, "the denylist's answer", fmt.Sprint(l.answers(calls, probe...)), "[1 0]")
	l.Shell("KERN_SECCOMP=off kern box --image busybox").Refuses("KERN_SECCOMP=off")
}

func TestAForeignABIIsKilled(t *testing.T) {
	l := user(t)
	probe := l.withProbe("GOARCH=" + map[string]string{"amd64": "386", "arm64": "arm"}[runtime.GOARCH])
	l.Shell("./probe touch 1").Exits(0)
	l.box(append(probe, "--", "/probe", "touch", "1")...).Exits(128 + 31).Says("forbidden system call")
}
