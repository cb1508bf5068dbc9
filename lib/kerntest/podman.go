package kerntest

import (
	"os"
	"strconv"
	"syscall"
)

// podmanSettings need neither systemd nor cgroups. File locks replace the one
// segment in /dev/shm that all of an account's Podmans would otherwise share.
const podmanSettings = `[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
`

// WithPodman gives the login a rootless Podman and buildah, with a store of their
// own in the home folder. It sets XDG_RUNTIME_DIR, so call it before starting a box.
func (l *Login) WithPodman() *Login {
	l.t.Helper()
	l.WriteFile(".config/containers/storage.conf", "[storage]\ndriver = \"overlay\"\n", 0o644)
	l.WriteFile(".config/containers/containers.conf", podmanSettings, 0o644)
	for _, dir := range []string{"run", "tmp"} {
		Must(l.t, os.Mkdir(l.Path(dir), 0o700))
		l.own(l.Path(dir))
	}
	l.Env = append(l.Env, "XDG_RUNTIME_DIR="+l.Path("run"), "TMPDIR="+l.Path("tmp"))
	l.t.Cleanup(l.endPodmanPause)
	return l
}

// Podman runs podman, after WithPodman. Containers need --network none or host.
func (l *Login) Podman(args ...string) Result {
	l.t.Helper()
	return l.Run(l.Command("podman", args...))
}

// Buildah runs buildah, after WithPodman.
func (l *Login) Buildah(args ...string) Result {
	l.t.Helper()
	return l.Run(l.Command("buildah", args...))
}

// endPodmanPause ends the process that Podman leaves behind to hold its user namespace.
func (l *Login) endPodmanPause() {
	content, _ := os.ReadFile(l.Path("run/libpod/tmp/pause.pid"))
	if pid, err := strconv.Atoi(string(content)); err == nil && pid > 1 && syscall.Kill(pid, syscall.SIGKILL) == nil {
		AwaitEnd(l.t, pid)
	}
}
