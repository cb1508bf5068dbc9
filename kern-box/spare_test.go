package main

import (
	"testing"

	"kern/lib/kerntest"
)

// spared runs a command until its box has had a spare; holders lists those of this login.
const sparing = `spared() {
	local output timing=$(mktemp -p .)
	until output=$(KERN_TIMING=1 "$@" 2>$timing) || { cat $timing >&2; return 1; }; grep -q "join the spare" $timing; do :; done
	[ -z "$output" ] || echo "$output"
}
holders() { for pid in $(pgrep -x kern-spare); do if ls -l /proc/$pid/fd 2>&1 | grep -q $HOME/; then echo $pid; fi; done; }
scratch=.local/share/kern/scratch
waiting() { spared kern box --image busybox -- true; until [ -n "$(holders)" ] && ls -d $scratch/*/upper >/dev/null 2>&1; do kern box --image busybox -- true; sleep 0.1; done; }
`

func TestABoxSeesNothingOfTheOneBefore(t *testing.T) {
	t.Parallel()
	as(t, kerntest.User).Shell(sparing + `mark='test -z "$(ls /mark /dev/mark /dev/shm/mark /dev/mqueue/mark 2>/dev/null; ip address | grep 10.9.9.9)"
			touch /mark /dev/mark /dev/shm/mark /dev/mqueue/mark; ip address add 10.9.9.9/32 dev lo'
		for n in 1 2 3; do
			for _ in $(seq 10); do spared kern box --image busybox --cap-add NET_ADMIN -- sh -ec "$mark"; done &
			pids="${pids:-} $!"
		done
		for pid in $pids; do wait $pid; done`).Exits(0)
}

func TestASpareOfAnotherImageIsNotUsed(t *testing.T) {
	t.Parallel()
	as(t, kerntest.User).Shell(sparing+`kern box -d other --image busybox -- touch /other >/dev/null; kern wait other >/dev/null
		kern commit other other >/dev/null; kern rm other >/dev/null; kern save -o other.tar other
		look() { KERN_TIMING=1 kern box --image moving -- sh -c 'ls /other 2>/dev/null || echo plain' 2>timing; }
		after() { until kern tag $1 moving; spared kern box --image moving -- true; eval "$2" >/dev/null; look >out; grep -q 'take a spare' timing; do :; done; cat out; }
		after busybox 'kern tag other moving'
		after other 'kern tag busybox moving'
		after other 'kern rmi other moving; kern load -i other.tar; kern tag other moving'`).Prints("/other", "plain", "/other")
}

func TestAHolderKeepsNothingOfItsCallerAndGoes(t *testing.T) {
	t.Parallel()
	as(t, kerntest.User).Shell(sparing+`gone() { until [ -z "$(holders; ls $scratch)" ]; do sleep 0.05; done; }
		until [ -s held ]; do
			waiting 7>private
			for pid in $(holders); do readlink /proc/$pid/cwd /proc/$pid/fd/* >found && [ $(wc -l <found) = 8 ] && mv found held || true; done
		done
		sed "s,$HOME,,; s/:.[0-9]*]//" held | sort
		sleep 3; holders; ls $scratch
		waiting; kill $(holders) || true; gone
		waiting; first=$(holders); while holders | grep -qx "$first"; do kern box --image busybox -- true; done; gone`).
		Prints("/", "/.local/share/kern/lender", "anon_inode:[eventfd]", "anon_inode:[eventfd]", "anon_inode:[signalfd]", "pipe", "socket", "socket")
}

func TestABoxStartsWhateverBefellItsSpare(t *testing.T) {
	t.Parallel()
	as(t, kerntest.User).Shell(sparing+`for harm in 'kill -KILL $(holders)' 'kill -STOP $(holders)' 'for f in $scratch/*; do mv $f $f.lost; done' 'rm .local/share/kern/lender'; do
			waiting; held=$(holders); eval "$harm" 2>/dev/null || true
			for _ in 1 2; do kern box --image busybox -- sh -c 'echo well >/note && cat /note'; done | uniq
			kill -CONT $held 2>/dev/null || true
		done
		sleep 2; touch -c --date yesterday $scratch/*; kern gc >/dev/null; ls $scratch`).Prints("well", "well", "well", "well")
}

func TestASpareWithItsOwnMountPointsIsRemoved(t *testing.T) {
	t.Parallel()
	l := as(t, kerntest.User)
	l.Load("linked", nil, kerntest.Busybox(t), kerntest.Layer{kerntest.Symlink("sys", "tmp")}).Exits(0)
	l.Shell(sparing + `spared kern box --image linked -- test -d /sys/class; sleep 0.2; until [ -z "$(ls $scratch)" ]; do sleep 0.05; done`).Exits(0)
}
