package procfs

import "golang.org/x/sys/unix"

// AtimeFlags are the flags of mount(2) that treat access times as the host's /proc or /sys
// does. The kernel lets a user namespace mount its own only if they agree.
func AtimeFlags(path string) (flags int) {
	var host unix.Statfs_t
	if unix.Statfs(path, &host) != nil {
		return 0
	}
	if host.Flags&(unix.ST_NOATIME|unix.ST_RELATIME) == 0 {
		flags = unix.MS_STRICTATIME
	}
	return flags | int(host.Flags)&(unix.MS_NOATIME|unix.MS_NODIRATIME)
}
