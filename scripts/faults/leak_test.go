package faults

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	kt "kern/lib/kerntest"
)

// starts are the kinds of start, most often the plain one. A box called resident runs throughout, in the pod "p".
const starts = `start() { case $(($1 % 20)) in
	0) kern box --image base -- sh -c 'cp /bin/busybox /copy; chown 7 /copy; mkdir -m 0 /closed' ;;
	1) kern box --image base -v /anonymous -- touch /anonymous/f ;;
	2) kern box --image base -v precious:/v:ro --tmpfs /scratch -- true ;;
	3) kern box d$1 --image base -d -- echo logged; kern wait d$1; kern rm d$1 ;;
	4) kern box --image base -d --rm --init -- true ;;
	5) kern box --image base --pod p -- true ;;
	6) kern box --image base --net nat -- true ;;
	7) kern box --image base -p $((20000 + $1)):80 -- true ;;
	8) kern box --image base -- absent 2>&1 || [ $? = 127 ] ;;
	9) kern box --image base -u absent -- true 2>&1 || [ $? = 125 ] ;;
	10) kern exec resident true ;;
	11) kern box --image base -t -- sh -c 'setsid sleep 1000 &' ;;
	12) kern box --image base --net container:resident -- true ;;
	*) kern box --image base -- true ;;
esac; }
export -f start; seq "$1" "$2" | xargs -P 4 -n 1 bash -ec 'start $0' >/dev/null`

// census lists every process with its descriptors and mounts, and every file of the user's.
func (w *world) census() (lines []string) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if process == fmt.Sprint("/proc/", os.Getpid()) {
			continue
		}
		name, _ := os.ReadFile(process + "/comm")
		descriptors, _ := os.ReadDir(process + "/fd")
		mounts, _ := os.ReadFile(process + "/mountinfo")
		lines = append(lines, fmt.Sprintf("%s %q has %d descriptors", process, name, len(descriptors)))
		// One by one, since a mount that was copied from the host goes when its folder does.
		for mount := range strings.Lines(string(mounts)) {
			fields := strings.Fields(mount)
			lines = append(lines, fmt.Sprint(process, " has mount ", fields[0], " on ", fields[4]))
		}
	}
	// The events are a log that keeps to a size.
	blocks, inodes := w.used(shortages[0]), w.used(shortages[1])
	filepath.WalkDir(w.Home, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(path, w.state+"/events") {
			blocks, inodes = blocks-uint64(info.Size()+4095)/4096, inodes-1
		} else {
			lines = append(lines, path)
		}
		return nil
	})
	// These also count what has no name, but is still open or mounted in a namespace that no process shows.
	return append(lines, fmt.Sprint(blocks, " blocks and ", inodes, " inodes are in use"))
}

// atRest waits until the lender and the holder have gone and two counts agree.
func (w *world) atRest() (lines []string) {
	kt.Eventually(w.t, "kern is at rest", func() bool {
		previous := lines
		w.Shell("sleep 0.1")
		lines = w.census()
		return slices.Equal(lines, previous) && !slices.ContainsFunc(lines, regexp.MustCompile("kern-(lender|spare)").MatchString)
	})
	return lines
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// It is not parallel, so that every process in the suite's namespace is its own.
func TestStartsLeakNothing(t *testing.T) {
	w := newWorld(t, inMemory)
	w.Shell("kern pod create p; kern box resident --pod p --image base -d --init -- sleep 10000").Exits(0)
	w.Shell(starts, "1", "20").Exits(0) // for what is made on first use
	before := w.atRest()

	const batch = 200
	for first := 21; first <= kt.Rounds(batch, 10000); first += batch {
		w.Shell(starts, fmt.Sprint(first), fmt.Sprint(first+batch-1)).Exits(0)
	}
	var leaked []string
	defer func() {
		if len(leaked) > 0 {
			t.Errorf("leaked:\n%s\nin place of:\n%s", strings.Join(leaked, "\n"), strings.Join(without(before, w.census()), "\n"))
		}
	}()
	kt.Eventually(t, "all is as it was", func() bool {
		leaked = without(w.atRest(), before)
		return len(leaked) == 0
	})

	w.Shell("kern box --image base -d --rm -- sleep 1000").Exits(0)
	if seen := strings.Join(without(w.census(), before), "\n"); !strings.Contains(seen, `"kern-init`) || !strings.Contains(seen, "/scratch/") || !strings.Contains(seen, "inodes") {
		t.Errorf("of a box that is still there, the census sees only:\n%s", seen)
	}
}
