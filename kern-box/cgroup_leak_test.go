//go:build guest

package main

import (
	"testing"

	"kern/lib/kerntest"
)

// scripts/faults counts what else a start could leave.
func TestCgroupsDoNotPileUp(t *testing.T) {
	dir, run := user(t).slice(allControllers)
	for range kerntest.Rounds(1, 20) {
		run(`for flags in "-m 64m" "--cpus 1 --init" "-d --rm" "-u absent"; do kern box --image busybox $flags -- true || true & done
			kern box --image busybox -- absent || true; kern run -m 64m true
			printf 'FROM busybox\nRUN true\nRUN false\nRUN true\n' | { kern build -q --no-cache --network none - 2>&1 || true; } | grep 'RUN false'
			kern box b --image busybox -d -- sleep 1000; kern exec b true; ls -d "$1"/kern-*; kern rm -f b; wait`).Exits(0)
	}
	awaitNoGroups(t, dir)
	run(`grep nr_descendants "$1/cgroup.stat"`).Prints("nr_descendants 1")
}
