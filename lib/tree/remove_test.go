package tree

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRemoveCountsAllOfAWideAndDeepTree(t *testing.T) {
	top, want := t.TempDir()+"/top", int64(0)
	deep := top + strings.Repeat("/d", 2*maxOpenDepth+1)
	err := os.MkdirAll(deep, 0o755)
	for i := range 5 * fewNames {
		for _, dir := range []string{top, deep} {
			var stat unix.Stat_t
			name := fmt.Sprint(dir, "/", strings.Repeat("n", i%250), i)
			err = errors.Join(err, os.Symlink(top, name), unix.Lstat(name, &stat))
			want += stat.Blocks * 512
		}
	}
	freed, removeErr := Remove(top)
	if _, statErr := os.Lstat(top); err != nil || removeErr != nil || statErr == nil || freed < want {
		t.Fatalf("freed %d of %d bytes: %v, %v, %v", freed, want, err, removeErr, statErr)
	}
}

// The holder of a spare deletes its folder without a lock, so a sweep may do so beside it.
func TestRemoveDoesNotMindWhoComesFirst(t *testing.T) {
	top := t.TempDir() + "/top"
	for range 30 {
		for i := range 20 {
			if err := os.MkdirAll(fmt.Sprint(top, "/", i, "/a/b"), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		errs := make(chan error)
		for range 2 {
			go func() { _, err := Remove(top); errs <- err }()
		}
		err := errors.Join(<-errs, <-errs)
		if _, statErr := os.Lstat(top); err != nil || statErr == nil {
			t.Fatal(err, statErr)
		}
	}
}

// Each of the two inner jobs ends only once the other has begun.
func TestAWaitingCrewLendsItsCore(t *testing.T) {
	threads := new(Threads)
	threads.spare.Store(1)
	outer := Crew{Threads: threads}
	outer.Do(func() error {
		for threads.spare.Load() == 0 {
		}
		var both sync.WaitGroup
		both.Add(2)
		inner := Crew{Threads: threads}
		for range 2 {
			inner.Do(func() error { both.Done(); both.Wait(); return unix.EIO })
		}
		return inner.Wait()
	})
	if err := outer.Wait(); err != unix.EIO || threads.spare.Load() != 1 {
		t.Fatal(err, threads.spare.Load())
	}
}
