package main

import (
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func accountsLayer() kerntest.Layer {
	return kerntest.Layer{
		kerntest.Regular("etc/passwd", "root:x:0:0::/root:/bin/sh\r\n# note\napp:x:1000:1001::/home/app:/bin/sh\r\n", 0o644),
		kerntest.Regular("etc/group", "root:x:0:\napp:x:1001:\naudio:x:29:other,app\nfar:x:900000:app\n", 0o644),
		kerntest.Dir("home", 0o755), kerntest.Dir("home/app", 0o700).Owned(1000, 1001),
		kerntest.Regular("home/app/note", "private\n", 0o600).Owned(1000, 1001),
	}
}

func TestUsersByNameAndNumber(t *testing.T) {
	l := user(t)
	l.Load("accounts", nil, kerntest.Busybox(t), accountsLayer())
	for who, want := range map[string]string{
		"app":       "1000 1001 29 /home/app",
		"1000":      "1000 1001 29 /home/app",
		"app:audio": "1000 29 /home/app",
		"77":        "77 0 /",
		"77:88":     "77 88 /",
	} {
		l.sh("echo $(id -u) $(id -G) $HOME", "--image", "accounts", "-u", who).Prints(want)
	}
	l.sh("cat ~app/note; sed -i /far/d /etc/group; su -s /bin/sh app -c 'id -u; cat note; touch /etc/f'", "--image", "accounts", "-w", "/home/app").Exits(1).Says("/etc/f: Permission denied")
	l.sh("ls /home/app/new", "--image", "accounts", "--tmpfs", "/home/app/new", "--read-only").Prints()
}

func TestKeepID(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.Shell("mkdir w").Exits(0)
		l.sh("id -u; touch /w/f", "-u", "1234", "--keep-id", "-v", "./w:/w").Prints("1234")
		l.Shell(`test -O w -a -G w -a -O w/f -a -G w/f; [ "$(kern box --image busybox --keep-id -- id -u)" = "$(id -u)" ]`).Exits(0)
	})
}

func TestKeepIDLeavesTheImageOwnersAsTheyAre(t *testing.T) {
	l := user(t)
	l.Load("accounts", map[string]any{"User": "app"}, kerntest.Busybox(t), accountsLayer())
	l.Shell("mkdir w").Exits(0)
	l.sh("touch /w/f", "--image", "accounts", "-v", "./w:/w").Exits(1).Says("Permission denied")
	l.sh("touch /w/f ~/f; stat -c %u / /etc/passwd /etc/hosts /dev ~/note", "--image", "accounts", "--keep-id", "-v", "./w:/w").
		Prints("0", "0", "0", "0", "1000").Quietly()
}

func TestAnImageRunsWithoutSubordinateIDs(t *testing.T) {
	t.Parallel()
	l := as(t, kerntest.NoRange)
	loaded := l.Load("accounts", map[string]any{"User": "app"}, kerntest.Busybox(t), accountsLayer(),
		kerntest.Layer{kerntest.Regular("etc/k", "k\n", 0o640).Owned(0, 7)}).Says("/etc/subuid")
	kerntest.Equal(t, "the number of notices", strings.Count(loaded.Stderr, "/etc/subuid"), 1)
	l.sh("id -u; cat /etc/k ~/note", "--image", "accounts").Prints("1000", "k", "private").Quietly()
}

func TestAUserBeyondTheRangeStillRuns(t *testing.T) {
	l := user(t)
	l.Load("far", map[string]any{"User": "1000660000"}, kerntest.Busybox(t))
	l.sh("id -u; stat -c %u /bin/busybox; touch /tmp/f", "--image", "far").Prints("1000660000", "0")
}

func TestOwnersReturnOnceTheUserHasARange(t *testing.T) {
	t.Parallel()
	l := as(t, kerntest.NoRange)
	l.Load("accounts", nil, kerntest.Busybox(t), accountsLayer())
	l.WriteFile("subid", string(kerntest.NoRange)+":700000:65536\n", 0o644)
	const stat = "kern box --image accounts -- stat -c %u /home/app"
	l.Shell(stat).Prints("0")
	l.withHostFiles("mount --bind subid /etc/subuid; mount --bind subid /etc/subgid", stat).Prints("1000")
}
