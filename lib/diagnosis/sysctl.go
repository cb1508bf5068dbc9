package diagnosis

import (
	"os"
	"strings"
)

// read gives "" for a file that this kernel does not have.
func read(path string) string {
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}

func sysctl(name string) string { return read("/proc/sys/" + strings.ReplaceAll(name, ".", "/")) }

// setSysctls is the commands that make settings, each NAME=VALUE, now and at every boot.
func setSysctls(settings ...string) string {
	return `printf '%s\n' ` + strings.Join(settings, " ") + " | sudo tee -a /etc/sysctl.d/99-kern.conf\n" +
		"sudo sysctl -p /etc/sysctl.d/99-kern.conf"
}

// namespaceLimits names the kinds of namespace that are switched off.
func namespaceLimits() string {
	var settings []string
	for _, kind := range []string{"user", "pid", "mnt", "net", "ipc", "uts", "cgroup"} {
		if name := "user.max_" + kind + "_namespaces"; sysctl(name) == "0" {
			settings = append(settings, name+"=16384")
		}
	}
	if len(settings) == 0 {
		return "None is 0 here, so one is used up, or is lower outside the container that kern runs in."
	}
	return setSysctls(settings...)
}
