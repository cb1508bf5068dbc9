// Package faults kills kern's verbs, fills their disk, races them and counts what they leave.
// KERN_TEST_THOROUGH=1 gives the full counts, and KERN_TEST_SEED other moments.
package faults

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"kern/lib/kerntest"
)

const apartVariable = "_KERN_TEST_APART"

// TestMain moves into namespaces of the suite's own, where every process and mount is its doing and no other host is in reach.
func TestMain(m *testing.M) {
	if os.Getenv(apartVariable) != "" {
		kerntest.Main(m)
	}
	const reaper = `busybox ip link set lo up; "$@"; exit`
	cmd := exec.Command("unshare", append([]string{"--net", "--pid", "--kill-child", "--mount-proc", "bash", "-ec", reaper, "bash"}, os.Args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), apartVariable+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
