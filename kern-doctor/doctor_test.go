package main

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"kern/lib/cgroup"
	"kern/lib/kerntest"
)

var kernelSteps = []string{"user_namespace", "mounts", "overlay", "proc", "loopback", "sys", "seccomp", "veth", "bridge"}

func TestSoundHostIsLeftAsItWas(t *testing.T) {
	for _, account := range []kerntest.Account{kerntest.User, kerntest.NoRange, kerntest.Root} {
		t.Run(string(account), func(t *testing.T) {
			l := as(t, account)
			l.examine(l.under(""), true).all(passed, kernelSteps...).all(passed, "box", "profiles").has("state", passed, l.State(""), "can be created")
			l.Shell("ls -A").Prints()

			l.Load("busybox", nil, kerntest.Busybox(t))
			const list = "find . -mindepth 1 \\( -type d -printf '%p\\n' -o -printf '%p %T@\\n' \\) | sort"
			before := l.Shell(list).Exits(0).Stdout
			l.examine(l.under(""), true).has("state", passed, "is writable")
			l.Shell(list).Prints(strings.TrimSuffix(before, "\n"))
		})
	}
}

func TestNoProcessOrDeviceOutlivesIt(t *testing.T) {
	l := as(t, kerntest.User)
	// As init of a PID namespace, ps inherits any orphan and reaps none.
	l.Shell(`unshare -Urnpf --mount-proc sh -c 'kern doctor >report; exec ps -eo comm='`).Prints("ps")
	l.Shell(`unshare -Urn sh -c 'kern doctor >report; tail -n +3 /proc/net/dev | cut -d: -f1 | grep -c -e veth -e bridge'`).Exits(1)
	l.Shell("grep -cE '^ok +(box|veth|bridge) ' report").Prints("3")
}

func TestTextGivesEachFixOnce(t *testing.T) {
	l := as(t, kerntest.User)
	text := l.under(`unshare -Urm sh -c 'mount --bind /dev/null /proc/version; exec "$@"' sh`)("kern doctor").Exits(125).Quietly().Stdout
	for _, want := range []string{"\nfail  proc            cannot mount /proc: operation not permitted\n", "\nFix for proc, box:\n", "\n  Docker: ", "\nNo box can start on this host.\n"} {
		if strings.Count(text, want) != 1 {
			t.Errorf("want %q once in\n%s", want, text)
		}
	}
	// The shell's child, which kern doctor inherits, ends only after it.
	l.Shell("(exec kern doctor > >(tail -n 1)) | cat").Prints("Boxes can start on this host.")
	l.Kern("doctor", "now").Refuses("takes no arguments")
}

func TestSignalLeavesNothing(t *testing.T) {
	l := as(t, kerntest.User)
	l.WriteFile("bin/kern-box", "#!/bin/sh\ntouch started; until [ -e signalled ]; do sleep 0.01; done\n", 0o755)
	l.Shell(`cp "$1/kern-doctor" bin`, kerntest.Bin).Exits(0)
	running := l.Start(l.Command("env", "bin/kern-doctor"))
	kerntest.Eventually(t, "the box runs", func() bool { _, err := os.Stat(l.Path("started")); return err == nil })
	running.Signal(syscall.SIGTERM)
	l.Shell("ls -d .kern-doctor-* && touch signalled").Exits(0)
	running.Finish().Exits(143)
	l.Shell("ls -A").Prints("bin", "signalled", "started")
}

func TestTheRealBoxHasTheLastWord(t *testing.T) {
	l := as(t, kerntest.NoRange)
	l.Shell(`mkdir bin; cp "$1/kern-doctor" bin`, kerntest.Bin).Exits(0)
	alone := func(string) kerntest.Result { return l.Shell("PATH=/usr/bin:/bin bin/kern-doctor --json") }
	l.examine(alone, false).all(passed, kernelSteps...).has("box", failed, "kern-box is neither beside")

	// strace lets go of kern-box, so that only the doctor's own trials fail.
	hampered := func(string) kerntest.Result {
		return l.Shell("strace -f -b execve -qq -o /dev/null -e trace=mount -e inject=mount:error=EPERM kern-doctor --json")
	}
	l.examine(hampered, true).has("mounts", warning).has("box", passed)
}

func TestStateDirectory(t *testing.T) {
	l := as(t, kerntest.User)
	l.Shell("mkdir -m 500 closed; mkdir new; echo 99 >new/format; touch file").Exits(0)
	for setting, want := range map[string]string{
		"KERN_STATE_DIR=closed/state": "cannot write in " + l.Path("closed"), "XDG_DATA_HOME=$PWD/closed": "cannot write in " + l.Path("closed"),
		"KERN_STATE_DIR=new": `format "99"`, "KERN_STATE_DIR=file": "not a directory", "env -u HOME": "HOME is not set",
	} {
		l.examine(l.under(setting), false).has("state", failed, want, "KERN_STATE_DIR").all(skipped, "overlay", "box").has("proc", passed)
		l.under(setting)(runTrue).Refuses("KERN_STATE_DIR")
	}
}

func TestFoldersThatRootMadeInTheStateDirectory(t *testing.T) {
	l := as(t, kerntest.User)
	l.Kern("ps").Exits(0)
	l.examine(l.mocking("mkdir -p "+l.State("volumes")), true).has("state", warning, l.State("volumes"), "sudo")
	asRoot := l.mocking("mkdir -p " + l.State("scratch") + "; chown 0 " + l.State("scratch"))
	l.examine(asRoot, false).has("state", failed, l.State("scratch"))
	asRoot(runTrue).Refuses("permission denied")
}

func TestProfilesFile(t *testing.T) {
	l := as(t, kerntest.User)
	for _, c := range []struct {
		text   string
		status status
		want   []string
	}{
		{"[[vcpu]]\nname = 'a'\n", passed, []string{"kern.toml is valid"}},
		{"[[vcpu]]\nname = 'a'\nmemroy = '1g'\nnice = 99\n", warning, []string{"kern.toml:3:", `did you mean "memory"?`, "1 more"}},
		{"[[vgpio]]\nname = 'a'\ni2c = ['" + l.Path("bus") + "']\n", warning, []string{"kern.toml:3:", "bus does not exist"}},
		{"```toml\n[[vcpu]]\nname = 'a'\n```\n", warning, []string{"kern.toml:1:", "remove the backticks"}},
	} {
		l.WriteFile(".config/kern/kern.toml", c.text, 0o644)
		l.examine(l.under(""), true).has("profiles", c.status, c.want...)
	}
	l.examine(l.under("KERN_CONFIG=absent.toml"), true).has("profiles", warning, "absent.toml")
	l.examine(func(command string) kerntest.Result { return l.Shell(command + " --config other.toml") }, true).has("profiles", warning, "other.toml")
}

func TestListsGPUs(t *testing.T) {
	l := as(t, kerntest.User)
	// Only a whole sysfs lets a box mount its own, so there is a second one.
	withCards := l.mocking(`mkdir -p sys; mount -t sysfs sysfs sys; mount -t tmpfs mock /sys/bus; mount -t tmpfs mock /sys/class
		for n in 1 2; do d=/sys/bus/pci/devices/0000:0$n:00.0; mkdir -p $d; echo 0x030000 >$d/class; echo 0x1002 >$d/vendor; echo 0x74a1 >$d/device; done
		ln -s ../0000:02:00.1 $d/virtfn0`)
	if gpus := l.examine(withCards, true).GPUs; len(gpus) != 2 || gpus[0].Tier != "TIER-SOFT" || gpus[1].Tier != "TIER-HW" {
		t.Errorf("got %v", gpus)
	}
	withCards("kern doctor | grep -o '^GPU .*TIER-[A-Z]*'").
		Prints("GPU 0000:01:00.0 AMD 1002:74a1 (no driver): TIER-SOFT", "GPU 0000:02:00.0 AMD 1002:74a1 (no driver): TIER-HW")
}

func TestWithoutCgroups(t *testing.T) {
	l := as(t, kerntest.User)
	// A box has a /sys of its own, with no hierarchy that it could write to.
	l.examine(l.inBox("--privileged"), true).all(passed, kernelSteps...).has("cgroup", warning, "no cgroup").
		has("cgroup_memory", warning, "--memory", "supervisor").has("cgroup_pids", warning, "--pids-limit").
		has("cgroup_cpu", warning, "affinity").has("cgroup_cpuset", warning, "affinity").has("cgroup_io", warning, "priority")
}

func TestFixForAControllerThatTheKernelLacks(t *testing.T) {
	f := check{try: func() (string, error) { return "", withCommands(errors.New(cgroup.Missing("nonesuch"))) }}.run(report{})
	if !strings.HasPrefix(f.Fix, "boot with cgroup_enable=nonesuch\nThe kernel's options are in ") || !strings.Contains(f.Fix, "cgroup_disable=") {
		t.Errorf("got %+v", f)
	}
}
