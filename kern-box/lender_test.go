package main

import (
	"testing"

	"kern/lib/kerntest"
)

// lent runs a command until its box has borrowed its ids; lenders lists those of this login.
const lending = `lent() { until KERN_TIMING=1 "$@" >out 2>timing || return; grep -Eq 'lender|a spare' timing; do :; done; cat out; }
lenders() { for pid in $(pgrep -x kern-lender); do if ls -l /proc/$pid/fd 2>&1 | grep -q $HOME/; then echo $pid; fi; done; }
`

func TestALentStartIsLikeAColdOne(t *testing.T) {
	t.Parallel()
	l := as(t, kerntest.User)
	l.Shell(lending + sparing + `look='cd /proc/self; cat uid_map gid_map setgroups limits cgroup oom_score_adj; cut -d" " -f19 stat
			grep -E "^(Uid|Gid|Groups|Cap|NoNew|Seccomp|Cpus_allowed|SigBlk|SigIgn)" status; cut -d" " -f5-9 mountinfo | sort; ls fd
			stat -c "%n %A %u %g" / /dev /dev/* /etc/hosts; cat /etc/hosts /proc/sys/net/ipv4/ping_group_range; ip -o link'
		for flags in "" "--keep-id -u 1234" "--pids-limit 30 -u 1234 -v $HOME:/home --shm-size 1m --init" --read-only; do
			for caller in env "nice -n 5" "taskset -c 0" "prlimit --nofile=100 --nproc=5000" "choom -n 300 --"; do
				case $flags in --keep-id* | --read-only) warm=lent ;; *) warm=spared ;; esac
				$warm $caller kern box one --image busybox $flags -- sh -c "$look" >lent
				rm .local/share/kern/lender
				KERN_TIMING=1 $caller kern box one --image busybox $flags -- sh -c "$look" >cold 2>timing
				if grep -E "lender|a spare" timing; then exit 1; fi
				diff cold lent
			done
		done`).Exits(0)
}

func TestLentBoxesShareNoNamespace(t *testing.T) {
	t.Parallel()
	as(t, kerntest.User).Shell(lending+`lent kern box --image busybox -- true
		mkdir seen; trap 'touch seen/enough; wait' EXIT
		for n in $(seq 8); do
			KERN_TIMING=1 kern box b$n --image busybox -v ./seen:/seen --pids-limit 8 -- sh -c '
				for kind in user mnt pid ipc net uts; do readlink /proc/self/ns/$kind; done >/tmp/ns; cp /tmp/ns /seen/$HOSTNAME
				until [ -e /seen/enough ]; do sleep 0.05; done' 2>timing$n &
		done
		until [ "$(cat seen/* 2>/dev/null | wc -l)" = 48 ]; do sleep 0.05; done
		sort -u seen/* | wc -l
		kern box --image busybox --net container:b8 -- sh -c 'readlink /proc/self/ns/net; cat /proc/self/uid_map' >shared
		grep -cF "$(head -1 shared)" seen/b8; tail -n +2 shared | wc -l
		touch seen/enough; wait; grep -Eq "lender|a spare" timing?`).Prints("48", "1", "2")
}

func TestALenderHoldsNothingAndGoes(t *testing.T) {
	t.Parallel()
	as(t, kerntest.User).Shell(lending+`kern box --image busybox -- true; lenders | wc -l
		until [ -s held ]; do
			lent kern box --image busybox --read-only -- true 7>private
			for pid in $(lenders); do readlink /proc/$pid/cwd /proc/$pid/fd/* >found && [ $(wc -l <found) -ge 3 ] && mv found held && kill $pid || true; done
		done
		sed "s,$HOME,," held | sort; kern box --image busybox -- echo unharmed
		lent kern box --image busybox -- true; sleep 3; lenders | wc -l`).
		Prints("0", "/", "/.local/share/kern/lender", "anon_inode:[eventfd]", "unharmed", "0")
}

// Without privileges the helpers cannot work, and another caller's lender must not hide that.
func TestALenderIsNotForEveryCaller(t *testing.T) {
	t.Parallel()
	as(t, kerntest.User).Shell(lending + `lent kern box --image busybox -- true
		setpriv --no-new-privs kern box --image busybox -- true`).Refuses("newuidmap")
}
