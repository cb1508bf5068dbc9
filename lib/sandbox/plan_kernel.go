package sandbox

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/cgroup"
	"kern/lib/procfs"
	"kern/lib/step"
)

// What Docker hides and freezes. A folder ends in a slash.
var (
	maskedProc = []string{
		"proc/acpi/", "proc/asound/", "proc/scsi/", "proc/interrupts", "proc/kcore", "proc/keys",
		"proc/latency_stats", "proc/sched_debug", "proc/timer_list", "proc/timer_stats",
	}
	readOnlyProc = []string{"proc/bus", "proc/fs", "proc/irq", "proc/sys", "proc/sysrq-trigger"}
	maskedSys    = []string{"sys/firmware/", "sys/devices/virtual/powercap/"}
)

// maskedHostSys are the file systems that come along with the host's own /sys.
var maskedHostSys = []string{
	"sys/fs/bpf/", "sys/fs/cgroup/", "sys/fs/fuse/", "sys/fs/pstore/", "sys/fs/resctrl/", "sys/fs/selinux/",
	"sys/kernel/config/", "sys/kernel/debug/", "sys/kernel/security/", "sys/kernel/tracing/",
}

// rootOnlySys hold files that only the host's root may read.
var rootOnlySys = []string{"sys/devices/virtual/dmi/", "sys/kernel/slab/"}

const (
	mountProc = "mount /proc"
	mountSys  = "mount /sys"
	emptyDir  = stage + "/empty"
)

// makeProc makes the box's /proc, detached. The kernel allows that only where the host's can be seen.
func (p *planner) makeProc() {
	attributes, atime := unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOEXEC, procfs.AtimeFlags("/proc")
	for _, same := range [...][2]int{
		{unix.MS_NOATIME, unix.MOUNT_ATTR_NOATIME}, {unix.MS_STRICTATIME, unix.MOUNT_ATTR_STRICTATIME}, {unix.MS_NODIRATIME, unix.MOUNT_ATTR_NODIRATIME},
	} {
		if atime&same[0] != 0 {
			attributes |= same[1]
		}
	}
	context := new(step.Slot)
	p.Add(mountProc, unix.SYS_FSOPEN, "proc", unix.FSOPEN_CLOEXEC).Into(context)
	p.Add(mountProc, unix.SYS_FSCONFIG, context, unix.FSCONFIG_SET_STRING, "source", "proc", 0)
	p.Add(mountProc, unix.SYS_FSCONFIG, context, unix.FSCONFIG_CMD_CREATE, 0, 0, 0)
	p.Add(mountProc, unix.SYS_FSMOUNT, context, unix.FSMOUNT_CLOEXEC, attributes).Into(&p.box.procDir)
	p.Close(context)
}

// mountProc attaches what makeProc has made.
func (p *planner) mountProc() {
	p.Add(mountProc, unix.SYS_MOVE_MOUNT, &p.box.procDir, "", unix.AT_FDCWD, "proc", unix.MOVE_MOUNT_F_EMPTY_PATH)
	p.Add(mountProc, unix.SYS_OPENAT, unix.AT_FDCWD, "proc/sys", unix.O_PATH|unix.O_CLOEXEC).Into(&p.box.sysctlDir)
	p.Add(mountProc, unix.SYS_OPENAT, unix.AT_FDCWD, "proc/sysvipc/shm", unix.O_CLOEXEC).Into(&p.box.held.sysV).Tolerate(unix.ENOENT)

	// The kernel lets a nested box mount its own /proc and /sys only while these are whole.
	if p.Spec.Confinement.Nesting {
		return
	}
	masked, readOnly := maskedProc, readOnlyProc
	if p.realRoot {
		masked, readOnly = procEntriesOfRoot(p.Spec.HostNet)
	}
	for _, path := range readOnly {
		what := "make /" + path + " read-only"
		p.Add(what, unix.SYS_MOUNT, path, path, 0, unix.MS_BIND, 0).Tolerate(unix.ENOENT).Skipping(1)
		p.remountReadOnly(what, path, inert)
	}
	p.mask(masked) // last, since a bind would cover a mask below it
}

// procEntriesOfRoot widens Docker's lists for the owner of all of /proc, who
// could read its private files and change the mode of the rest for the whole host.
func procEntriesOfRoot(hostNet bool) (masked, readOnly []string) {
	masked, readOnly = slices.Clone(maskedProc), slices.Clone(readOnlyProc)
	// The first has thousands of files, all public, and looking into the second would mount it.
	unsearched := []string{"proc/irq/", "proc/sys/fs/binfmt_misc/"}
	if !hostNet {
		unsearched = append(unsearched, "proc/sys/net/")
	}
	_ = filepath.WalkDir("/proc", func(name string, entry fs.DirEntry, _ error) error { // entries come and go meanwhile
		path, atTop := name[1:], filepath.Dir(name) == "/proc"
		if name == "/proc" || entry.Type() == fs.ModeSymlink {
			return nil
		}
		next := error(nil)
		if entry.IsDir() {
			path, next = path+"/", fs.SkipDir
		}
		if atTop && isProcess(entry.Name()) || slices.Contains(maskedProc, path) || slices.Contains(unsearched, path) {
			return next
		}
		if info, err := entry.Info(); err != nil || info.Mode()&0o404 == 0o400 {
			masked = append(masked, path)
			return next
		}
		if atTop && !slices.Contains(readOnlyProc, name[1:]) {
			readOnly = append(readOnly, name[1:])
		}
		return nil
	})
	return masked, readOnly
}

func isProcess(procEntry string) bool { return procEntry[0] >= '0' && procEntry[0] <= '9' }

func (p *planner) mask(paths []string) {
	for _, path := range paths {
		cover := "dev/null"
		if strings.HasSuffix(path, "/") {
			cover = emptyDir
		}
		p.Add("mask /"+path, unix.SYS_MOUNT, cover, path, 0, unix.MS_BIND, 0).Tolerate(unix.ENOENT)
	}
}

func (p *planner) mountSys() error {
	if p.Spec.ForeignNet() { // only the owner of a network namespace may mount its sysfs
		if err := p.bindHostSys(); err != nil {
			return err
		}
		p.mask(maskedHostSys)
	} else {
		p.Add(mountSys, unix.SYS_MOUNT, "sysfs", "sys", "sysfs", inert|unix.MS_RDONLY|procfs.AtimeFlags("/sys"), 0)
	}
	if p.Spec.Confinement.Nesting {
		return nil
	}
	p.mask(maskedSys)
	if p.realRoot {
		p.mask(rootOnlySys)
	}
	// Throttling counts are a side channel to other workloads.
	if unix.Access("/sys/devices/system/cpu/cpu0/thermal_throttle", unix.F_OK) == nil {
		dirs, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*")
		for _, dir := range dirs {
			p.mask([]string{dir[1:] + "/thermal_throttle/"})
		}
	}
	return nil
}

func (p *planner) mountCgroup() {
	if p.box.limits.Group() != "" {
		p.Add("mount "+cgroup.Mount, unix.SYS_MOUNT, "cgroup", cgroup.Mount[1:], "cgroup2", inert|unix.MS_RDONLY, 0)
	}
}

func (p *planner) bindHostSys() error {
	const attributes = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV
	if hasMountSetattr() {
		p.Add(mountSys, unix.SYS_MOVE_MOUNT, p.cloneHostTree(mountSys, "/sys", attributes), "", unix.AT_FDCWD, "sys", unix.MOVE_MOUNT_F_EMPTY_PATH)
		return nil
	}
	// Every host has mounts below /sys, and the kernel does not let a bind leave them out.
	below, err := procfs.MountsBelow("/sys")
	p.Add(mountSys, unix.SYS_MOUNT, "/sys", "sys", 0, unix.MS_BIND|unix.MS_REC, 0)
	for _, point := range append(below, "/sys") {
		if !slices.ContainsFunc(maskedHostSys, func(masked string) bool { return strings.HasPrefix(point[1:]+"/", masked) }) {
			p.restrict(mountSys, point, point[1:], attributes)
		}
	}
	return err
}

func (p *planner) joinNetwork() {
	if !p.Spec.ForeignNet() {
		p.Await("", p.box.networked)
		p.Add("join the network namespace", unix.SYS_SETNS, &p.box.netNamespace, unix.CLONE_NEWNET)
	}
}

func (p *planner) setSysctls() {
	sysctls := p.Spec.Sysctls
	if !p.Spec.ForeignNet() {
		sysctls = append([]boxspec.Sysctl{
			{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"},
			{Name: "net.ipv4.ping_group_range", Value: p.Spec.IDs.GIDs.PingRange(p.Spec.Process.User.GID)},
		}, sysctls...)
	}
	for _, sysctl := range sysctls {
		path := strings.ReplaceAll(sysctl.Name, ".", "/")
		p.WriteFile("set "+sysctl.Name+" to "+sysctl.Value, &p.box.sysctlDir, path, 0, 0, sysctl.Value)
	}
}
