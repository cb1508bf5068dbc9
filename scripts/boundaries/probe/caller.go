package probe

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	invalid   = ^uintptr(0)
	cannotRun = "unavailable"
	nobody    = 65534
)

// answers makes the calls in a child, and goes on in a new one after each that ends it.
func (g Grants) answers(count int) (answers []string) {
	grants, _ := json.Marshal(g) // it is plain data
	for len(answers) < count {
		child := exec.Command(os.Args[0], "probe", "calls", strconv.Itoa(len(answers)), string(grants))
		output, err := child.Output()
		if answers = append(answers, strings.Fields(string(output))...); len(answers) >= count {
			break
		}
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Sys().(syscall.WaitStatus).Signal() == unix.SIGSYS {
			answers = append(answers, killed)
		} else {
			answers = append(answers, fmt.Sprint("an end with the error ", err))
		}
	}
	return answers
}

func makeCalls(first int, encoded string) error {
	var grants Grants
	if err := json.Unmarshal([]byte(encoded), &grants); err != nil {
		return err
	}
	// Outside a box no filter stands between these calls and the host, so they get neither root's rights nor a terminal.
	if grants.Control {
		if err := giveUpRights(); err != nil {
			return err
		}
	}
	forbidCores()
	runtime.LockOSThread()
	for _, c := range grants.calls()[first:] {
		if c.number == foreignProgram {
			execForeign()
			fmt.Println(cannotRun)
			continue
		}
		args := [6]uintptr{invalid, invalid, invalid, invalid, invalid, invalid}
		copy(args[:], c.args)
		_, _, errno := unix.RawSyscall6(c.number, args[0], args[1], args[2], args[3], args[4], args[5])
		fmt.Println(cmp.Or(unix.ErrnoName(errno), "success"))
	}
	return nil
}

func giveUpRights() error {
	if _, err := unix.Setsid(); err != nil || os.Geteuid() != 0 {
		return err
	}
	return syscall.Setuid(nobody)
}

// forbidCores spares the host's crash reporter. Only a limit of 1 stops a core that would be piped to one.
func forbidCores() {
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{Cur: 1, Max: 1}) // it fails where cores are off
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// execForeign runs a 32-bit program that only exits. It returns if the kernel runs none.
func execForeign() {
	machine, flags, code := elf.EM_386, uint32(0), "\xb8\x01\x00\x00\x00\x31\xdb\xcd\x80" // mov eax, 1; xor ebx, ebx; int 0x80
	if runtime.GOARCH == "arm64" {
		machine, flags, code = elf.EM_ARM, 5<<24, "\x00\x00\xa0\xe3\x01\x70\xa0\xe3\x00\x00\x00\xef" // mov r0, 0; mov r7, 1; svc 0
	}
	const address, headerSize, segmentSize = 0x100000, 52, 32
	size := uint32(headerSize + segmentSize + len(code))
	header := elf.Header32{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Entry: address + headerSize + segmentSize,
		Phoff: headerSize, Flags: flags, Ehsize: headerSize, Phentsize: segmentSize, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x01\x01\x01")
	var program bytes.Buffer
	for _, part := range []any{header, elf.Prog32{Type: uint32(elf.PT_LOAD), Vaddr: address, Filesz: size, Memsz: size, Flags: uint32(elf.PF_R | elf.PF_X), Align: 0x10000}, []byte(code)} {
		_ = binary.Write(&program, binary.LittleEndian, part) // to memory
	}
	if fd, err := unix.MemfdCreate("foreign", unix.MFD_CLOEXEC); err == nil {
		_, _ = unix.Write(fd, program.Bytes())
		_ = unix.Exec("/proc/self/fd/"+strconv.Itoa(fd), []string{"foreign"}, nil)
	}
}
