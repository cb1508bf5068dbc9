package main

import (
	"testing"

	kt "kern/lib/kerntest"
)

func TestOneRmiTakesItsImagesInTurn(t *testing.T) {
	t.Parallel()
	l := kt.As(t, kt.User)
	l.Load("a", nil, kt.Layer{kt.Regular("a", "", 0o644)})
	l.Load("b", nil, kt.Layer{kt.Regular("b", "", 0o644)})
	l.Shell(`seq -f a:%g 210 | xargs -n 1 kern tag a; kern tag b b:2`).Exits(0)
	l.Shell(`kern rmi b b $(seq -f a:%g 210) a a 2>errors | cut -d: -f1 | uniq -c | xargs || echo $?; cut -d';' -f1 errors`).
		Prints("212 Untagged 1 Deleted", "125", "kern: no such image: b", "kern: no such image: a")
	l.Shell(`kern images --json | jq -r '.[].image'`).Prints("docker.io/library/b:2")
}
