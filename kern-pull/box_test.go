package main

import (
	"testing"

	kt "kern/lib/kerntest"
)

func TestBoxesRunWhatWasPulled(t *testing.T) {
	t.Parallel()
	name := kt.StartRegistry(t).Push(kt.Image{Name: "app", Layers: []kt.Layer{
		kt.Busybox(t),
		{dir("q"), dir("q/sub"), file("q/sub/stale"), kt.Dir("d", 0o555), kt.Regular("d/s", "1", 0)},
		{whiteout("q"), dir("q"), dir("q/sub"), kt.Regular("d/s", "2\n", 0).Owned(0, 7)},
	}})
	const look = `find /q; cat /d/s; stat -c %a:%g /d /d/s`
	for account, group := range map[kt.Account]string{kt.User: "7", kt.NoRange: "0", kt.Root: "7"} {
		u := as(t, account)
		u.Shell(`kern-pull --dest rootfs "$1" | kern-box -- sh -c "$2"`, name, look).Prints("/q", "/q/sub", "2", "555:0", "0:"+group)
		u.do("box", "--rootfs", "rootfs", "--", "sh", "-c", look).Prints("/q", "/q/sub", "2", "755:0", "0:0")
	}
}
