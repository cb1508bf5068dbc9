package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/cgroup"
	"kern/lib/cli"
	"kern/lib/limit"
)

func tryCgroup() (string, error) {
	place, _ := cgroup.Locate() // Create has the same error
	group, _, err := cgroup.Create()
	if err != nil {
		return "", withCommands(fmt.Errorf("boxes get no cgroup: %w", err))
	}
	if place.Route == cgroup.Systemd {
		return "created one in a new scope of your systemd user manager", group.Remove()
	}
	return "created one in " + path.Dir(string(group)), group.Remove()
}

// A controller is tried by setting a limit as a box does, which reads the value back.
type controller struct {
	name, flag string
	limits     boxspec.Limits
	means      func(boxspec.Enforcement) boxspec.Means
}

func controllers() []controller {
	var cpus unix.CPUSet
	_ = unix.SchedGetaffinity(0, &cpus) // of itself
	type by = boxspec.Enforcement
	return []controller{
		{"memory", "--memory", boxspec.Limits{Memory: 64 << 20}, func(e by) boxspec.Means { return e.Memory }},
		{"pids", "--pids-limit", boxspec.Limits{Tasks: 64}, func(e by) boxspec.Means { return e.Tasks }},
		{"cpu", "--cpus", boxspec.Limits{CPUs: 0.5}, func(e by) boxspec.Means { return e.CPUs }},
		{"cpuset", "--cpuset-cpus", boxspec.Limits{CPUSet: boxspec.FormatCPUSet(cpus)}, func(e by) boxspec.Means { return e.CPUSet }},
		{"io", "--io-weight", boxspec.Limits{IOWeight: 200}, func(e by) boxspec.Means { return e.IOWeight }},
	}
}

var fallbacks = map[boxspec.Means]string{
	boxspec.BySupervisor:          "the supervisor's measurements",
	boxspec.ByRlimitAndSupervisor: "an rlimit and the supervisor's count",
	boxspec.ByAffinity:            "CPU affinity",
	boxspec.ByPriority:            "the I/O priority",
}

func (c controller) try() (string, error) {
	enforcer, err := limit.New(c.limits, true)
	if err != nil {
		return "", fmt.Errorf("%s is refused: %w", c.flag, err)
	}
	if err := enforcer.Group().Remove(); err != nil {
		return "", fmt.Errorf("%w; run 'kern gc'", err)
	}
	by, flag := enforcer.By, c.flag
	means := c.means(by)
	if means == boxspec.ByCgroup && by.Swap == boxspec.BySupervisor {
		flag, means = "--memory-swap-max", by.Swap
	}
	if means == boxspec.ByCgroup {
		return "set " + flag + " in a cgroup, and read it back", nil
	}
	// The check of the cgroup has said why there is none.
	if _, fix, _ := strings.Cut(by.Lack, "; "); by.Cgroup == "" && fix != "" {
		return "", withCommands(errors.New(flag + " is held only by " + fallbacks[means] + "; " + fix))
	}
	return "", withCommands(fmt.Errorf("%s is held only by %s: %s", flag, fallbacks[means], by.Lack))
}

const delegateCommands = `sudo mkdir -p /etc/systemd/system/user@.service.d
printf '[Service]\nDelegate=cpu cpuset io memory pids\n' | sudo tee /etc/systemd/system/user@.service.d/delegate.conf
sudo systemctl daemon-reload`

// withCommands adds to a fix in words how it is carried out on this host.
func withCommands(err error) error {
	where := "The kernel's options are in " + kernelOptions() + "."
	switch _, fix, _ := strings.Cut(err.Error(), "; "); {
	case strings.Contains(fix, "user@.service"):
		return &cli.Hinted{Err: err, Hint: delegateCommands}
	case strings.Contains(fix, "cgroup_enable="):
		return &cli.Hinted{Err: err, Hint: where + "\nTake out any cgroup_disable= too: only some kernels, such as Raspberry Pi's, know cgroup_enable=."}
	case strings.Contains(fix, "boot"):
		return &cli.Hinted{Err: err, Hint: where}
	}
	return err
}

// kernelOptions says where this host keeps its kernel's command line.
func kernelOptions() string {
	exists := func(path string) bool { return unix.Access(path, unix.F_OK) == nil }
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	switch {
	case exists("/.dockerenv"), exists("/run/.containerenv"):
		return "the boot loader of the host, outside this container"
	case strings.Contains(string(release), "microsoft"):
		return `kernelCommandLine under [wsl2] in %UserProfile%\.wslconfig; then run 'wsl --shutdown'`
	case exists("/boot/firmware/cmdline.txt"): // first, since newer systems keep a note at the older place
		return "/boot/firmware/cmdline.txt, all on one line; then reboot"
	case exists("/boot/cmdline.txt"):
		return "/boot/cmdline.txt, all on one line; then reboot"
	case exists("/usr/sbin/grubby"):
		return "the boot entries: 'sudo grubby --update-kernel=ALL --args=OPTION'; then reboot"
	case exists("/etc/default/grub"):
		return "GRUB_CMDLINE_LINUX in /etc/default/grub; then run 'sudo update-grub' and reboot"
	}
	return "the settings of the boot loader or the hypervisor"
}
