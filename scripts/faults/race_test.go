package faults

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	kt "kern/lib/kerntest"
)

// Every command either works or is refused for a reason that was true at some moment, and a box that starts has all its files.
func TestPullRmiGCAndBoxRace(t *testing.T) {
	t.Parallel()
	w := newWorld(t, onDisk)
	w.publish()
	const look = appIsWhole + "; sleep 0.01; " + appIsWhole
	racers := []struct {
		script  string
		excuses []string
		worked  atomic.Int32
	}{
		{script: "kern pull $REMOTE"},
		{script: "kern rmi $REMOTE", excuses: []string{"no such image", "is in use"}},
		{script: "kern rmi -f --dangling $REMOTE"},
		{script: "kern gc"},
		{script: `printf 'FROM %s\nRUN %s\n' $REMOTE '` + look + `' | kern build -q --no-cache -`},
		{script: inBox("--image $REMOTE", look)},
		{script: inBox("--image $REMOTE --pull never", look), excuses: []string{"would have to be pulled"}},
		{script: inBox("b -d --image $REMOTE", look) + `; [ "$(kern wait b; kern start b; kern wait b; kern rm b)" = "$(printf '0\nb\n0\nb')" ]`},
	}
	finished := func() bool {
		for i := range racers {
			if int(racers[i].worked.Load()) < kt.Rounds(3, 200) {
				return false
			}
		}
		return true
	}
	var racing sync.WaitGroup
	for i := range racers {
		r := &racers[i]
		racing.Go(func() {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				for random := kt.Random(t); !finished() && !w.t.Failed(); {
					begun, result := time.Now(), w.Shell(r.script)
					if result.Code == 0 && result.Stderr == "" {
						r.worked.Add(1)
					} else if result.Code != 125 || !slices.ContainsFunc(r.excuses, func(excuse string) bool { return strings.Contains(result.Stderr, excuse) }) {
						t.Errorf("%s exited %d:\n%s", r.script, result.Code, result.Stderr)
					}
					// Without rests the image would always be in use.
					time.Sleep(time.Duration(4 * random.Float64() * float64(time.Since(begun))))
				}
			})
		})
	}
	racing.Wait()
	w.verify("after the race")
	w.verifySwept()
}
