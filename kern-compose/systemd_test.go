//go:build guest

package main

import (
	"testing"

	"kern/lib/kerntest"
)

func TestSystemdStartsTheStackAtBoot(t *testing.T) {
	const dir = "it's 100% $odd"
	l := as(t, kerntest.User).write(dir+"/compose.yaml", politeStack).write(dir+"/limits.yaml", "services: {db: {mem_limit: '${MEMORY}'}}").write(dir+"/.env", "MEMORY=64m")
	root := kerntest.As(t, kerntest.Root)
	root.Env = append(root.Env, "WORK="+l.Home, "PATH=/usr/sbin:/usr/bin:/sbin:/bin")
	l.Shell(`cd "$1"; mkdir -p ../.config/systemd/user; c compose.yaml limits.yaml systemd >../.config/systemd/user/kern-shop.service`, dir).Prints().Quietly()
	const asUser = `user() { runuser -u kerntest -- env XDG_RUNTIME_DIR=/run/user/1001 "$@"; }; `
	// Lingering has logind start the manager as it does at boot.
	root.Shell(asUser + `usermod -d "$WORK" kerntest; user HOME="$WORK" SYSTEMD_OFFLINE=1 systemctl --user enable kern-shop; loginctl enable-linger kerntest`).Exits(0)
	for _, readyLines := range []string{"2", "4"} {
		root.Shell(asUser + `systemctl start user@1001; user timeout 40 systemctl --user is-system-running --wait >/dev/null || true
			user systemctl --user is-active kern-shop || { journalctl -n 30 _UID=1001; false; }`).Prints("active")
		l.Shell(`c ps --services; until [ $(c logs | grep -c ready) = $1 ]; do :; done; kern inspect -f '{{.State.Status}}' shop-db-1; kern inspect shop-db-1 | grep -c '"memory": "cgroup"'`, readyLines).
			Prints("db", "web", "running", "1")
		if readyLines == "4" { // with a box on its network, as of another stack
			l.Shell(`kern box guest --image busybox --pod shop -d`).Exits(0)
			root.Shell(asUser + `user timeout 20 systemctl --user stop kern-shop`).Exits(0)
			l.Shell(`kern ps --format '{{.Names}}'; kern stop -t 0 guest`).Prints("guest", "guest")
		}
		root.Shell(`systemctl stop user@1001`).Exits(0)
		l.Shell(`c ps -q; cat "$1/log/stops"; rm "$1/log/stops"`, dir).Prints("web", "db")
	}
}
