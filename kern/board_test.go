package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"kern/lib/kerntest"
)

func build(t *testing.T, script string, args ...string) {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-euc", script, "bash"}, args...)...)
	cmd.Dir = ".."
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// runsAlone checks the kern-box in the login's home folder, with no other program in reach.
func runsAlone(t *testing.T, l *kerntest.Login) {
	t.Helper()
	l.WriteFile("root.tar", string(kerntest.Busybox(t).Tar(t)), 0o644)
	l.Shell(`mkdir root; tar -xf root.tar -C root; PATH=/nowhere ./kern-box board --rootfs root -m 32m -- sh -c 'echo $(hostname) $$'`).
		Prints("board 1").Quietly()
}

func TestKernBoxRunsAlone(t *testing.T) {
	for _, account := range []kerntest.Account{kerntest.User, kerntest.NoRange, kerntest.Root} {
		l := kerntest.As(t, account)
		l.Shell(`cp "$1/kern-box" .`, kerntest.Bin).Exits(0)
		runsAlone(t, l)
	}
}

func TestThreeProgramsFitInNineMegabytes(t *testing.T) {
	t.Parallel()
	for _, arch := range []string{"amd64", "arm64"} {
		dir := t.TempDir()
		build(t, `GOARCH=$1 scripts/build "$2" box init`, arch, dir)
		var total int64
		for _, name := range []string{"kern", "kern-box", "kern-init"} {
			info, err := os.Stat(filepath.Join(dir, name))
			if err != nil {
				t.Fatal(err)
			}
			total += info.Size()
		}
		if total > 9e6 {
			t.Errorf("on %s they take %d bytes", arch, total)
		}
	}
}

func TestAVendoredModuleBuildsOffline(t *testing.T) {
	t.Parallel()
	l := kerntest.As(t, kerntest.User)
	build(t, `cp -r kern-box "$1"; GOWORK=off go -C kern-box mod vendor -o "$1/kern-box/vendor"; cd "$1/kern-box"
		GOMODCACHE=$1/none GOPROXY=off CGO_ENABLED=0 unshare --net go build -trimpath -o "$2"`, t.TempDir(), l.Home)
	runsAlone(t, l)
}
