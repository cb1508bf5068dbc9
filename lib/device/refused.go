package device

import (
	"os"
	"strconv"
	"strings"
)

// What a refused device would give.
const (
	memory     = "raw access to the host's memory"
	disk       = "raw access to the host's storage"
	kernel     = "access to the host's kernel or firmware"
	hypervisor = "access to the hypervisor"
	terminal   = "access to the host's console or terminals"
)

const (
	miscMajor = 10
	lastMinor = 1<<20 - 1
)

// fixed lists character devices by the numbers in the kernel's Documentation/admin-guide/devices.txt.
// They are refused while their driver is absent too, since opening a node can load it.
var fixed = []struct {
	major, firstMinor, lastMinor uint32
	danger                       string
}{
	{1, 1, 2, memory},                 // mem, kmem
	{1, 4, 4, memory},                 // port
	{1, 6, 6, memory},                 // core
	{1, 11, 11, kernel},               // kmsg
	{1, 12, 12, memory},               // oldmem
	{2, 0, lastMinor, terminal},       // BSD pty masters
	{3, 0, lastMinor, terminal},       // BSD ptys
	{4, 0, 63, terminal},              // virtual terminals; serial ports follow them
	{5, 0, 3, terminal},               // tty, console, ptmx, ttyprintk
	{7, 0, lastMinor, terminal},       // vcs
	{9, 0, lastMinor, disk},           // SCSI tapes
	{21, 0, lastMinor, disk},          // sg
	{86, 0, lastMinor, disk},          // SCSI changers
	{90, 0, lastMinor, disk},          // mtd
	{162, 0, lastMinor, disk},         // raw
	{202, 0, lastMinor, kernel},       // msr
	{203, 0, lastMinor, kernel},       // cpuid
	{miscMajor, 144, 144, kernel},     // nvram
	{miscMajor, 165, 165, hypervisor}, // vmmon
	{miscMajor, 184, 184, kernel},     // microcode
	{miscMajor, 190, 190, memory},     // crash
	{miscMajor, 220, 222, disk},       // mptctl, mpt2ctl, mpt3ctl
	{miscMajor, 231, 231, memory},     // snapshot
	{miscMajor, 232, 232, hypervisor}, // kvm
	{miscMajor, 234, 237, disk},       // btrfs-control, autofs, mapper/control, loop-control
	{miscMajor, 238, 238, hypervisor}, // vhost-net
	{miscMajor, 241, 241, hypervisor}, // vhost-vsock
}

// The eight majors of pty masters, and the eight of /dev/pts.
const firstPtyMajor, lastPtyMajor = 128, 143

// dynamic lists the drivers that get their numbers when they load, by how their
// names start in /proc/devices and /proc/misc.
var dynamic = map[string][]string{
	memory:     {"dax", "crash", "fmem"},
	disk:       {"nvme", "bsg", "ubi", "ublk", "rpmb", "ndctl", "dimmctl", "aoechr", "aac", "megaraid", "megadev", "mpi3mr", "zfs"},
	kernel:     {"userfaultfd", "ipmi"},
	hypervisor: {"vhost", "vsock", "vmci", "vbox", "xen/", "mshv"},
	terminal:   {"hvc"},
}

// dangerOf says why a character device is refused, or nothing.
func dangerOf(major, minor uint32) (string, error) {
	if firstPtyMajor <= major && major <= lastPtyMajor {
		return terminal, nil
	}
	for _, r := range fixed {
		if r.major == major && r.firstMinor <= minor && minor <= r.lastMinor {
			return r.danger, nil
		}
	}
	file, number := "/proc/devices", major
	if major == miscMajor {
		file, number = "/proc/misc", minor
	}
	drivers, err := os.ReadFile(file)
	return dangerOfDriver(string(drivers), number), err
}

// dangerOfDriver finds number in lines of "NUMBER NAME".
func dangerOfDriver(drivers string, number uint32) string {
	drivers, _, _ = strings.Cut(drivers, "Block devices:")
	for line := range strings.Lines(drivers) {
		name, found := strings.CutPrefix(strings.TrimSpace(line), strconv.Itoa(int(number))+" ")
		if !found {
			continue
		}
		for danger, prefixes := range dynamic {
			for _, prefix := range prefixes {
				if strings.HasPrefix(name, prefix) {
					return danger
				}
			}
		}
	}
	return ""
}
