package main

import "testing"

func TestFaultsPassThroughInit(t *testing.T) {
	l := user(t)
	l.Shell(`for script in 'exec unshare -U true' 'kill -9 $$' 'kill $$' 'exit 159' 'exit 137'; do
			kern box --image busybox --init --status-fd 3 -- sh -c "$script" 3>&1 2>/dev/null | jq -r '"\(.exit_code) \(.fault)"' || true
		done`).Prints("159 escape_blocked", "137 killed", "143 null", "159 null", "137 null")
}
