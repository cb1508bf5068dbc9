package faults

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	kt "kern/lib/kerntest"
)

const roomy = "size=64m,nr_inodes=100000"

// A shortage is of blocks, or of inodes: in memory a new folder takes no block, as it does on a disk.
type shortage struct {
	option string
	unit   uint64
	used   func(*unix.Statfs_t) uint64
}

var shortages = []shortage{
	{"size", 4096, func(fs *unix.Statfs_t) uint64 { return fs.Blocks - fs.Bfree }},
	{"nr_inodes", 1, func(fs *unix.Statfs_t) uint64 { return fs.Files - fs.Ffree }},
}

func (w *world) used(of shortage) uint64 {
	var fs unix.Statfs_t
	kt.Must(w.t, unix.Statfs(w.state, &fs))
	return of.used(&fs)
}

// withRoom runs kern while the state's file system has so many blocks or inodes free.
func (w *world) withRoom(of shortage, room uint64, args []string) kt.Result {
	resize := func(options string) error { return unix.Mount("", w.state, "", unix.MS_REMOUNT, options) }
	kt.Eventually(w.t, "the file system shrinks", func() bool { return resize(fmt.Sprint(of.option, "=", (w.used(of)+room)*of.unit)) == nil })
	defer func() { kt.Must(w.t, resize(roomy)) }()
	return w.Kern(args...)
}

// Each verb gets more room until it has enough: in the thorough form one block or inode at a time, so that each write fails in turn.
func TestOnAFullDisk(t *testing.T) {
	eachVerb(t, inMemory, func(w *world, v verb) {
		for _, of := range shortages {
			for room, enough := uint64(0), false; !enough; room += 1 + room*uint64(kt.Rounds(8, 0)) {
				w.Shell(v.before).Exits(0)
				result := w.withRoom(of, room, w.args(v))
				fault := fmt.Sprintf("a run with %s=+%d, which exited %d and said:\n%s", of.option, room, result.Code, result.Stderr)
				if enough = result.Code == 0; enough {
					w.Shell(v.after).Exits(0)
				} else if v.frees || result.Code != 125 || !saysFull(result) {
					w.t.Error("not the answer to a full disk:", fault)
				}
				if w.recover(v, fault); room > 10000 {
					w.t.Fatal("no room is enough:", fault)
				}
			}
		}
	})
}

// There is one level at which the kernel mounts an overlay read-only, and the quick form above may step over it.
func TestNoRootIsReadOnlyForLackOfRoom(t *testing.T) {
	t.Parallel()
	w := newWorld(t, inMemory)
	w.WriteFile("context/Dockerfile", "FROM base\nCOPY files/large /", 0o644)
	w.Kern("build", "-q", "context").Exits(0)
	for _, command := range []string{"box --image base -- touch /f", "build -q --no-cache context"} {
		for room := range uint64(10) {
			w.Shell(`while [ -n "$(ls state/scratch)" ]; do sleep 0.005; done`).Exits(0) // or the last box would free more
			if result := w.withRoom(shortages[1], room, strings.Fields(command)); result.Code != 0 && !saysFull(result) {
				t.Errorf("with %d inodes, kern %s says %s", room, command, result.Stderr)
			}
		}
	}
}

func TestNothingIsPublishedThatTheDiskHasLost(t *testing.T) {
	eachVerb(t, inMemory, func(w *world, v verb) {
		const published = "cat state/images/names; ls state/images/records; find state/volumes -path '*/data/*'"
		w.Shell(v.before).Exits(0)
		before := w.Shell(published).Exits(0).Stdout
		// Only under root's strace do the set-uid helpers work.
		cmd := w.Command("strace", append(strings.Fields("-u "+string(kt.User)+" -f -qq -o /dev/null -e trace=syncfs -e inject=syncfs:error=EIO kern"), w.args(v)...)...)
		cmd.SysProcAttr.Credential = nil
		w.Run(cmd).Refuses("input/output error")
		kt.Equal(w.t, "what is published", w.Shell(published).Exits(0).Stdout, before)
		w.recover(v, "a failed syncfs")
	}, "pull", "load", "build", "commit", "volume fill")
}

func saysFull(result kt.Result) bool {
	return strings.Contains(strings.ToLower(result.Stderr), "no space left")
}
