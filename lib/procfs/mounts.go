package procfs

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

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

// MountsBelow lists the caller's mount points below a folder.
func MountsBelow(folder string) (points []string, err error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		if point := strings.Fields(line)[4]; strings.HasPrefix(point, folder+"/") {
			points = append(points, strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(point))
		}
	}
	return points, err
}
