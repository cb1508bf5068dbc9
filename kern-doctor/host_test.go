package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func TestInsideAContainerThatMasksKernelFiles(t *testing.T) {
	l := as(t, kerntest.User)
	for name, mask := range map[string]string{"proc": "--bind /dev/null /proc/version", "sys": "-t tmpfs mock /sys/firmware"} {
		masked := l.under(`unshare -Urm sh -c 'mount ` + mask + `; exec "$@"' sh`)
		l.examine(masked, false).has(name, failed, "cannot mount /"+name, "systempaths=unconfined").agreesWithBox(masked, name).
			all(passed, "overlay", "loopback", "seccomp")
	}
}

func TestWhereNoUserNamespaceIsAllowed(t *testing.T) {
	l := as(t, kerntest.User)
	chrooted := l.under(`mkdir -p root; unshare -Urm sh -c 'mount --rbind / root; exec /usr/sbin/chroot root "$@"' sh`)
	l.examine(chrooted, false).has("user_namespace", failed, "chroot", "seccomp=unconfined").agreesWithBox(chrooted, "user_namespace").
		all(skipped, "id_maps", "mounts", "overlay", "proc", "loopback", "sys", "veth", "bridge").has("seccomp", passed)
}

func TestWhereAFilterKillsWhoeverAsksForANamespace(t *testing.T) {
	l := as(t, kerntest.User)
	l.examine(l.inBox(""), false).has("user_namespace", failed, "killed", "--privileged").has("box", failed, "--privileged")
}

func TestWhenTheStateDirectoryCannotHoldAnOverlay(t *testing.T) {
	l := as(t, kerntest.User)
	nested := l.inBox("--privileged -e KERN_STATE_DIR=/state")
	l.examine(nested, false).has("overlay", failed, "/state cannot hold a writable layer").agreesWithBox(nested, "overlay")
}

func TestWhenNamespacesAreSwitchedOff(t *testing.T) {
	l := as(t, kerntest.User)
	for kind, name := range map[string]string{"user": "user_namespace", "pid": "user_namespace", "mnt": "mounts", "net": "loopback"} {
		limited := l.under(`unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_` + kind + `_namespaces; exec "$@"' sh`)
		l.examine(limited, false).has(name, failed, " user.max_"+kind+"_namespaces=16384 | sudo tee").agreesWithBox(limited, name)
	}
}

func TestWhenASystemCallFails(t *testing.T) {
	l := as(t, kerntest.NoRange)
	for _, c := range []struct{ call, errno, name, want string }{
		{"mount", "EACCES", "mounts", "apparmor=unconfined"},
		{"seccomp", "EINVAL", "seccomp", "CONFIG_SECCOMP_FILTER"},
		{"seccomp", "ENOSYS", "seccomp", "Linux 5.11"},
	} {
		broken := l.failing(c.call, "error="+c.errno)
		l.examine(broken, false).has(c.name, failed, c.want).agreesWithBox(broken, c.name)
	}
	l.examine(l.failing("landlock_create_ruleset", "error=ENOSYS"), true).has("landlock", warning, "--landlock-rw is refused", "lsm=")
}

func TestConfinementThatDoesNotHold(t *testing.T) {
	l := as(t, kerntest.NoRange)
	l.examine(l.failing("seccomp,landlock_restrict_self", "retval=0"), true).
		has("seccomp", warning, "does not enforce").has("landlock", warning, "does not enforce")
}

func TestUnknownKindOfLink(t *testing.T) {
	if _, err := (link{"no-such-kind", "CONFIG_NONE"}).try(); err == nil || !strings.Contains(err.Error(), "modprobe no-such-kind") {
		t.Errorf("got %v", err)
	}
}

// Covering the sysctl's folder also makes the mount of /proc fail with EPERM.
const restriction = "mount -t tmpfs mock /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns"

func TestUnderUbuntusAppArmorRestriction(t *testing.T) {
	l := as(t, kerntest.NoRange)
	// There a namespace can be made, and all that takes a capability in it fails.
	ubuntu := func(command string) kerntest.Result {
		return l.mocking(restriction)("strace -f -qq -o /dev/null -e trace=mount,ioctl -e inject=mount,ioctl:error=EPERM " + command)
	}
	v := l.examine(ubuntu, false).has("user_namespace", passed).agreesWithBox(ubuntu, "mounts").
		has("loopback", failed, "cannot bring up loopback", "kernel.apparmor_restrict_unprivileged_userns=1", "sudo apparmor_parser -r")

	programs, _ := filepath.Glob(kerntest.Bin + "/kern-*")
	for _, path := range programs {
		code, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		// The linker keeps the name of each function that it could not drop.
		name := filepath.Base(path)
		makes := name == "kern-doctor" || name == "kern-net" || bytes.Contains(code, []byte("kern/lib/userns.rerun")) || bytes.Contains(code, []byte("kern/lib/sandbox.begin"))
		if listed := strings.Contains(v.find("mounts").Fix, "\nprofile "+name+` "`+path+`" flags=(unconfined) { userns, }`); listed != makes {
			t.Errorf("%s makes a user namespace: %v, has a profile: %v; correct namespaceMakers in lib/diagnosis", name, makes, listed)
		}
	}
}

func TestAppArmorProfileHasRealAndLiteralPaths(t *testing.T) {
	l := as(t, kerntest.User)
	l.Shell(`mkdir bin 'v[1] *'; cp "$1/kern-doctor" bin; cp "$1/kern-box" v*; ln -s "$PWD"/v*/kern-box bin`, kerntest.Bin).Exits(0)
	linked := func(string) kerntest.Result { return l.mocking(restriction)("bin/kern-doctor --json") }
	l.examine(linked, false).has("proc", failed, `profile kern-box "`+l.Home+`/v\1331\135 \052/kern-box"`, `profile kern-doctor "`+l.Path("bin/kern-doctor")+`"`)
}

func TestAppArmorIsNotBlamedUnderAProfile(t *testing.T) {
	l := as(t, kerntest.User)
	for _, label := range []string{"kern-box (unconfined)", "docker-default (enforce)"} {
		labelled := func(command string) kerntest.Result {
			return l.mocking(restriction + "; mount -t tmpfs mock /proc/$$/attr; echo '" + label + "' >/proc/$$/attr/current")("exec " + command)
		}
		l.examine(labelled, false).has("proc", failed, "a container around kern hides")
	}
}
