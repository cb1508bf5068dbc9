//go:build guest

package main

import (
	"fmt"
	"testing"
	"time"

	"kern/lib/kerntest"
)

// logIn runs a script in a new login session, as ssh would, and logs out.
func (l login) logIn(script string) kerntest.Result {
	l.t.Helper()
	l.WriteFile("script", fmt.Sprintf("set -e; cd %s; export HOME=$PWD PATH=%s:$PATH PROBE=%s\n%s", l.Home, kerntest.Bin, l.probe(), script), 0o644)
	cmd := l.Command("systemd-run", "--quiet", "--wait", "--pipe", "/sbin/runuser", "-l", "kerntest", "-c", "bash "+l.Path("script"))
	cmd.SysProcAttr.Credential = nil
	return l.Run(cmd)
}

func TestSystemdGivesALoginItsCgroups(t *testing.T) {
	l := as(t, kerntest.User)
	l.logIn(`grep -c session- /proc/self/cgroup
		kern box --image busybox -- cat /sys/fs/cgroup/pids.max
		kern box --image busybox --require-limits -m 64m`+overeat+` || echo $?
		kern run --require-limits -m 64m $PROBE anonymous 200 20000 || echo $?
		kern box db --image busybox -d -m 64m --cpus 0.5 --cpuset-cpus 1 --health-cmd 'grep -x 0::/ /proc/self/cgroup' --health-interval 1 -- sleep 1000 >/dev/null`).
		Prints("1", "2048", "137", "137")
	l.awaitInspect("db", "{{.State.Health.Status}}", "healthy")
	time.Sleep(3 * time.Second) // longer than logind waits before it stops the manager of a user who has left
	l.logIn("kern inspect db "+showMeans+"; kern update -m 96m db; kern exec db cat /sys/fs/cgroup/memory.max; kern stop db").
		Prints("cgroup cgroup affinity cgroup ", "db", "100663296", "db")
	awaitNoGroups(t, fmt.Sprintf("/sys/fs/cgroup/user.slice/user-%d.slice/user@%[1]d.service/app.slice", l.UID))
}

func TestSystemdLetsAJobOutliveItsLogin(t *testing.T) {
	l := withoutImages(t, kerntest.User)
	l.logIn(`mkfifo gate; nohup kern run --require-limits sh -c 'echo >gate; sleep 4; touch done' &>/dev/null & read -r _ <gate`).Exits(0)
	kerntest.Eventually(t, "the job is done", func() bool { return l.Shell("ls done").Code == 0 })
}

func TestSystemdUnitWithDelegation(t *testing.T) {
	l, root := as(t, kerntest.User), as(t, kerntest.Root)
	unit := func(delegate string) kerntest.Result {
		return root.Shell(`systemd-run --quiet --wait --pipe -p User=kerntest -p Delegate=$1 -E HOME="$2" "$(command -v kern)" \
			box --image busybox --require-limits -m 64m -- cat /sys/fs/cgroup/memory.max`, delegate, l.Home)
	}
	unit("yes").Prints("67108864")
	unit("no").Refuses("Delegate=yes")

	root.serve("db", "", "--cpus", "0.5", "--cpuset-cpus", "1")
	root.Shell("systemctl daemon-reload; kern exec db cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpuset.cpus").Prints("50000 100000", "1")
}
