//go:build guest

// These tests change the machine's cgroups, so only scripts/test-guests builds them.

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"kern/lib/kerntest"
)

// slice makes a cgroup that has these controllers to give, delegates it to the
// login, and returns what runs a script below it, with its path as $1.
func (l login) slice(controllers string) (dir string, run func(script string) kerntest.Result) {
	l.t.Helper()
	above := "/sys/fs/cgroup/" + filepath.Base(l.Home)
	dir = above + "/delegated"
	setUp := l.Command("sh", "-ec", `mkdir -p "$1/main"; echo "$3" >"$0/cgroup.subtree_control"; chown -R "$2" "$1"`, above, dir, fmt.Sprint(l.UID), controllers)
	setUp.SysProcAttr.Credential = nil
	l.Run(setUp).Exits(0)
	leaf, err := os.Open(dir + "/main")
	if err != nil {
		l.t.Fatal(err)
	}
	return dir, func(script string) kerntest.Result {
		l.t.Helper()
		cmd := l.Command("bash", "-euo", "pipefail", "-c", script, "bash", dir)
		cmd.Env = append(cmd.Env, "PROBE="+l.probe())
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(leaf.Fd())
		return l.Run(cmd)
	}
}

func awaitNoGroups(t *testing.T, dir string) {
	t.Helper()
	kerntest.Eventually(t, "kern's cgroups are gone from "+dir, func() bool {
		left, _ := filepath.Glob(dir + "/kern-*")
		return len(left) == 0
	})
}

const (
	allControllers = "+memory +pids +cpu +cpuset +io"

	everyLimit = "-m 64m --memory-swap-max 8m --cpus 0.5 --cpuset-cpus 1 --pids-limit 20 --io-weight 50 --nice 5"
	showLimits = "cd /sys/fs/cgroup; cat memory.max memory.swap.max cpu.max cpuset.cpus pids.max io.weight cpu.weight.nice"
	showMeans  = `-f '{{with .State.Enforcement}}{{.Memory}} {{.CPUs}} {{.CPUSet}} {{.Tasks}} {{.IOWeight}}{{end}}'`
	overeat    = " -v $PROBE:/probe -- /probe anonymous 200 20000"
)

func TestCgroupHoldsEveryLimit(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		dir, run := l.slice(allControllers)
		values := []string{"67108864", "8388608", "50000 100000", "1", "20", "default 50", "5"}
		run("kern box --image busybox --require-limits " + everyLimit + " -- sh -c '" + showLimits + "'").Prints(values...).Quietly()
		run("kern box --image busybox --net host -- sh -c 'cat /proc/self/cgroup /sys/fs/cgroup/pids.max; ! echo max >/sys/fs/cgroup/pids.max'").Prints("0::/", "2048")
		run(`kern run -m 64m sh -c 'cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.max; sleep 1000 &'`).Prints("67108864")
		run("kern box db --image busybox -d -- sleep 1000 >/dev/null; kern update " + everyLimit + " db >/dev/null; kern exec db sh -c '" + showLimits + "'").Prints(values...).Quietly()
		run("kern inspect db "+showMeans+"; kern exec db cat /proc/self/cgroup /sys/fs/cgroup/pids.current").Prints("cgroup cgroup cgroup cgroup cgroup", "0::/", "2")
		run("kern update -m 0 --cpus 0 --pids-limit 5000 db; kern exec db sh -c 'cd /sys/fs/cgroup; cat memory.max cpu.max pids.max'").Prints("db", "max", "max 100000", "5000")
		run(`kern pause db; grep -h frozen $1/kern-*/cgroup.events; kern unpause db; kern stats --json db | grep -o '"tasks": *[0-9]*' | tr -d ' '; kern pause db; kern stop db`).
			Prints("db", "frozen 1", "db", `"tasks":1`, "db", "db")
		run("kern box --image absent --pull never").Refuses("absent")
		awaitNoGroups(t, dir)
	})
}

func TestCgroupAsTheDoctorSeesIt(t *testing.T) {
	dir, run := user(t).slice("+memory +pids")
	run("kern doctor | busybox awk '$2 ~ /^cgroup/ {print $1, $2}'").
		Prints("ok cgroup", "ok cgroup_memory", "ok cgroup_pids", "warn cgroup_cpu", "warn cgroup_cpuset", "warn cgroup_io")
	awaitNoGroups(t, dir)
}

func TestCgroupLacksAController(t *testing.T) {
	l := user(t)
	_, run := l.slice("+memory +pids")
	run("kern box db --image busybox -d -m 64m --cpus 0.5 --require-limits -- sleep 1000 >/dev/null; kern inspect db "+showMeans+"; kern exec db nproc").
		Prints("cgroup affinity  cgroup ", "1").Says("--cpus 0.5", "cpu controller is not delegated", "Delegate=")
	l.Kern("exec", "db", "true").Refuses("cannot join the box's cgroup")

	_, run = as(t, kerntest.User).slice("+pids")
	run("kern box --image busybox -m 64m --require-limits -- true").Refuses("memory controller is not delegated")
	run("kern box --image busybox -m 64m" + overeat).Exits(137).Says("out of memory")
}

func TestCgroupOfTheCallerIsNotEscaped(t *testing.T) {
	_, run := user(t).slice(allControllers)
	run("kern run -m 64m kern box --image busybox" + overeat).Exits(137).Says("out of memory")
}

func TestCgroupWithNoCapOutlivesAVictim(t *testing.T) {
	l := user(t)
	dir, run := l.slice(allControllers)
	if err := os.WriteFile(dir+"/memory.max", []byte("96m"), 0); err != nil {
		t.Fatal(err)
	}
	run(`kern box --image busybox -v $PROBE:/probe -- sh -c '/probe anonymous 200 20000; echo $?'`).Prints("137")
	run("kern box --image busybox" + overeat).Exits(137).Says("out of memory")
}

func TestCgroupLimitsCannotBeRaisedFromInside(t *testing.T) {
	dir, run := user(t).slice(allControllers)
	run(`kern box --image busybox --privileged --cap-add ALL -m 64m -v $PROBE:/probe -- sh -c '
		mkdir /c; mount -t cgroup2 none /c; echo max >/c/memory.max; mkdir /c/below; /probe anonymous 200 20000'`).Exits(137).Says("out of memory")
	awaitNoGroups(t, dir)
}

func TestCgroupsGoWhoeverIsKilled(t *testing.T) {
	l := user(t)
	dir, run := l.slice(allControllers)
	swept := regexp.MustCompile(`"cgroups":[1-9]`) // it may take those of other tests too
	// The keeper dies first, since the kernel would wake it as an orphan, and it would clear up.
	for _, victims := range []string{"supervisor", "keeper", "keeper supervisor"} {
		run("kern box db --image busybox -d -- sleep 1000").Exits(0)
		supervisor, keeper, workload := l.processes("db")
		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			for victim := range strings.FieldsSeq(victims) {
				syscall.Kill(map[string]int{"supervisor": supervisor, "keeper": keeper}[victim], signal)
			}
		}
		kerntest.AwaitEnd(t, supervisor, keeper, workload)
		if victims == "keeper supervisor" {
			kerntest.Eventually(t, "gc removes the cgroup", func() bool { return swept.MatchString(run("kern gc --json").Stdout) })
		}
		awaitNoGroups(t, dir)
	}
	run(`kern run sh -c 'kill -9 $(cut -d" " -f4 /proc/$PPID/stat); sleep 1000' || true`).Exits(0)
	awaitNoGroups(t, dir)
}

func TestCgroupGuestGivesRootAnExt4Disk(t *testing.T) {
	t.Parallel()
	l := as(t, kerntest.Root)
	l.Shell(`mkdir pool; kern config add disk:0 --path "$PWD/pool"; kern config add vdisk:big --backend disk:0 --size 96m`).Exits(0)
	l.sh("cd /vdisk/big; stat -fc %T .; ls -A; fallocate -l 70m f && echo fits; ! fallocate -l 30m g", "vdisk:big", "-m", "48m", "-u", "nobody").
		Prints("ext2/ext3", "fits").Says("ext4 on a loop device", "No space left")
	kerntest.Eventually(t, "the loop device is free", func() bool { return l.Shell("/sbin/losetup -a; ls -A pool").Exits(0).Stdout == "" })
}
