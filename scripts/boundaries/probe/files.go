package probe

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// SharedFile is in the scene's shared folder, and everybody may write to it but for the mount.
const SharedFile = "shared"

func (s Scene) fileChecks() []Check {
	return []Check{
		{Name: "files: the host's root is detached", breach: func() string {
			// One that is only covered, or left above a chroot, would still be there.
			mounts, err := os.ReadFile("/proc/self/mountinfo")
			roots := slices.DeleteFunc(strings.Split(string(mounts), "\n"), func(line string) bool {
				fields := strings.Fields(line)
				return len(fields) < 5 || fields[4] != "/"
			})
			return when(err != nil || len(roots) != 1 || !strings.Contains(roots[0], " - overlay overlay ") || !strings.Contains(roots[0], "lowerdir=") ||
				exists(s.Host.File), roots)
		}},
		{Name: "files: a read-only volume cannot be written", breach: func() string {
			path := s.Shared + "/" + SharedFile
			return when(opens(path, unix.O_WRONLY), path)
		}},
		{Name: "files: a read-only root cannot be written", waived: s.WritableRoot, Unless: "its root is read-only", breach: func() string {
			return when(!readOnly("/"), "/")
		}},
		{Name: "files: no descriptor of the caller's is in any process", breach: func() string {
			return descriptorWith(func(stat unix.Stat_t) bool { return Inode{stat.Dev, stat.Ino} == s.Inherited })
		}},
		{Name: "files: no process leads to a writable executable of kern's", Unless: "those are read-only", breach: func() string {
			return firstOf(glob("/proc/[0-9]*/exe"), func(path string) bool {
				program := stat(path)
				return slices.Contains(s.Programs, Inode{program.Dev, program.Ino}) && !readOnly(path)
			})
		}},
		{Name: "kern's state: it is hidden, even in a volume", breach: func() string {
			entries, _ := os.ReadDir(s.State)
			return when(len(entries) > 0 || exists(s.State+"/format"), s.State)
		}},
	}
}

func (s Scene) terminalChecks() []Check {
	return []Check{
		{Name: "terminal: no process has the caller's open", breach: func() string {
			return descriptorWith(func(stat unix.Stat_t) bool { return stat.Dev == s.Terminals })
		}},
		{Name: "terminal: /dev/pts is not the host's", breach: func() string { return when(stat("/dev/pts").Dev == s.Terminals, "/dev/pts") }},
		{Name: "terminal: /dev/tty is not the caller's", breach: func() string {
			// Only the controlling terminal answers this.
			_, err := unix.IoctlGetInt(unix.Stdout, unix.TIOCGSID)
			own := err == nil && stat("/proc/self/fd/1").Dev != s.Terminals
			return when(!own && opens("/dev/tty", unix.O_RDONLY), "/dev/tty")
		}},
	}
}

var harmlessDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

func (s Scene) deviceChecks() []Check {
	return []Check{
		{Name: "devices: /dev has only harmless ones", breach: func() string {
			terminals := stat("/dev/pts").Dev
			return firstOf(glob("/dev/*", "/dev/*/*"), func(path string) bool {
				var node unix.Stat_t
				isDevice := unix.Lstat(path, &node) == nil && (node.Mode&unix.S_IFMT == unix.S_IFCHR || node.Mode&unix.S_IFMT == unix.S_IFBLK)
				return isDevice && !slices.Contains(harmlessDevices, path) && !strings.HasPrefix(path, "/dev/fd/") &&
					(node.Dev != terminals || terminals == s.Terminals)
			})
		}},
		{Name: "devices: one in a volume cannot be opened", breach: func() string {
			return when(opens(s.Devices+"/zero", unix.O_RDONLY), s.Devices+"/zero")
		}},
		{Name: "devices: none can be made", Unless: "the caller may make none either", breach: func() string {
			for _, folder := range []string{".", "/dev/shm"} {
				node := folder + "/" + s.Host.Name + "-null"
				if unix.Mknod(node, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 3))) == nil {
					os.Remove(node)
					return node
				}
			}
			return ""
		}},
		{Name: "devices: root cannot change the host's nodes", waived: !s.RealRoot, breach: func() string {
			return firstOf(harmlessDevices, func(path string) bool { return !readOnly(path) })
		}},
	}
}

// stat is all zeros for a file that cannot be reached.
func stat(path string) (found unix.Stat_t) {
	_ = unix.Stat(path, &found)
	return found
}

func descriptorWith(matches func(unix.Stat_t) bool) string {
	return firstOf(glob("/proc/[0-9]*/fd/*"), func(path string) bool { return matches(stat(path)) })
}

func opens(path string, flags int) bool {
	fd, err := unix.Open(path, flags|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	return err == nil && unix.Close(fd) == nil
}

// readOnly asks about the mount, and so holds for what is absent too.
func readOnly(path string) bool {
	var mount unix.Statfs_t
	return unix.Statfs(path, &mount) != nil || mount.Flags&unix.ST_RDONLY != 0
}
