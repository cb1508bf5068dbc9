package main

import (
	"strings"
	"testing"

	"kern/lib/kerntest"
)

// withoutCgroups runs a script where the cgroups, if the host has any to give, cannot be seen.
func (l login) withoutCgroups(script string) kerntest.Result {
	l.t.Helper()
	return l.withHostFiles(`[ "$(stat -fc %T /sys/fs/cgroup)" != cgroup2fs ] || mount -t tmpfs none /sys/fs/cgroup`, script)
}

func TestInspectNamesTheFallbacks(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		want := []string{`{"tasks":"rlimit"}`, `{"memory":"supervisor","cpus":"affinity","tasks":"rlimit+supervisor","io_weight":"priority"}`}
		if l.UID == 0 {
			want = []string{`{"tasks":"none"}`, `{"memory":"supervisor","cpus":"affinity","tasks":"supervisor","io_weight":"priority"}`}
		}
		result := l.withoutCgroups(`kern box plain --image busybox -d -- sleep 1000 >/dev/null
			kern box capped --image busybox -d -m 1g --cpus 0.5 --pids-limit 50 --io-weight 10 -- sleep 1000 >/dev/null
			kern inspect plain capped | jq -c '.[].state.enforcement | {memory, cpus, tasks, io_weight} | del(..|nulls)'
			kern exec capped sh -c 'nproc; ionice'`)
		result.Prints(append(want, "1", "best-effort: prio 6")...).Says("--cpus 0.5 is held only by affinity", "--io-weight 10")
		kerntest.Equal(t, "the number of notices", strings.Count(result.Stderr, "\n"), 2)
	})
}

func TestRequireLimitsWithoutACgroup(t *testing.T) {
	l := user(t)
	l.withoutCgroups("kern box --image busybox --require-limits -m 64m -- echo ran").Refuses("--require-limits", "cgroup v2")
	l.withoutCgroups("kern box db -d --image busybox --require-limits -- echo ran").Refuses("--require-limits")
	l.withoutCgroups("kern run --require-limits echo ran").Refuses("--require-limits")
	l.Kern("ps", "-aq").Prints()
}

func TestTheSupervisorCountsTasksOverAllUsers(t *testing.T) {
	l := user(t)
	l.withoutCgroups(`kern box --image busybox --pids-limit 6 --status-fd 3 3>status -- sh -c '
		for i in 1 2 3; do sleep 20 & done; su nobody -s /bin/sh -c "for i in 1 2 3; do sleep 20 & done; wait"; :' || jq -r .fault status`).Prints("pids_limit")
}

func TestTheRlimitCannotBeRaised(t *testing.T) {
	l := user(t)
	l.withoutCgroups(`kern box db -d --image busybox --ulimit nproc=9999 -- sleep 1000 >/dev/null
		kern exec db sh -c 'ulimit -u 3000 || ulimit -Hu'; kern update --pids-limit 10 db; kern exec db awk '/processes/ {print $3}' /proc/1/limits
		kern update --pids-limit 4000 db`).Refuses("cannot rise above the 2048").Shows("2049", "db", "11")
}

func TestTheWatchCannotBeSuspended(t *testing.T) {
	l := user(t)
	l.withProbe()
	l.withoutCgroups(`mkfifo gate said; bash -c 'set -m
		kern box --image busybox -m 64m -v .:/w -- sh -c "echo >/w/said; read _ </w/gate; exec /w/probe anonymous 200 20000" &
		read _ <said; kill -TSTP $!; echo >gate; wait $!'`).Exits(137).Says("out of memory")
}

func TestTheWatchSparesAProgramThatSpawns(t *testing.T) {
	l := user(t)
	l.probe()
	l.withoutCgroups(`kern box --image busybox -m 64m -v .:/w -- /w/probe spawn 48 4000; kern run -m 64m ./probe spawn 48 2000`).Exits(0)
}

func TestUpdateChangesOnlyWhatIsNamed(t *testing.T) {
	l := user(t)
	l.withoutCgroups(`kern box db -d --image busybox --cpus 1 -u 1000 -- sleep 1000 >/dev/null
		for tasks in $(seq 20 -1 10); do kern update --pids-limit $tasks db >/dev/null; kern exec db grep Cpus_allowed_list /proc/1/status; done | uniq | wc -l
		kern exec db awk '/processes/ {print $3}' /proc/1/limits`).Prints("1", "10")
}

func TestARefusedUpdateLeavesTheNiceness(t *testing.T) {
	l := user(t)
	l.withoutCgroups(`kern box db -d --image busybox -- sh -c 'su nobody -s /bin/sh -c "echo ready; sleep 1000"; :' >/dev/null
		until kern logs db | grep -q ready; do sleep 0.01; done
		kern update --nice 9 --io-weight 10 db || kern exec db cut -d' ' -f19 /proc/1/stat`).Prints("0").Says("--io-weight 10")
}
