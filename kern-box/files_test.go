package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func TestWritesArePrivateAndThrownAway(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.sh("echo one >/f; rm /bin/ls; echo >>/etc/hosts; cat /f").Prints("one")
		l.sh("ls /f").Exits(1).Says("No such file")
		l.sh("true")
		l.sh(`mkdir -p /d/e; touch /d/e/f; chown -R 70:70 /d; chmod 0 /d/e /d`)
		l.sh("mkdir /tmp/d; chmod 0 /tmp/d", "-u", "5", "--keep-id").Exits(0)
		l.awaitNoScratch()
	})
}

func TestATreeDeeperThanTheFileLimitIsThrownAway(t *testing.T) {
	l := user(t)
	l.Shell(`ulimit -n 200; kern box --image busybox -- mkdir -p "$1"`, strings.Repeat("/d", 1500)).Exits(0)
	l.awaitNoScratch()
}

func TestTheWritableLayerIsOnDisk(t *testing.T) {
	l := user(t)
	box := l.Start(l.boxCommand(shell("echo kept >/f; echo ready; sleep 100")...)).Await("ready")
	files, _ := filepath.Glob(l.State("scratch/*/upper/f"))
	if len(files) != 1 || readFile(t, files[0]) != "kept\n" {
		t.Errorf("the state directory holds %q", files)
	}
	box.Signal(15).Finish()
}

func TestReadOnly(t *testing.T) {
	l := user(t)
	l.Shell("mkdir w").Exits(0)
	l.sh("touch /f || touch /tmp/f || echo >>/etc/hosts || touch /dev/shm/f", "--read-only").Exits(0).Says("/f: Read-only", "hosts: Read-only")
	l.sh("touch f || touch /new/w/f /scratch/f", "--read-only", "-v", "./w:/new/w", "--tmpfs", "/scratch", "-w", "/made").Exits(0).Says("Read-only")
	l.Shell("ls w").Prints("f")
	l.awaitNoScratch()
}

func TestRootfs(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		root := l.rootfs(`odd, name:with\marks`)
		l.Shell(`kern box --rootfs "$1" -- sh -c 'id -u; rm /bin/ls; touch /f'; ls "$1"; ls "$1/bin" | grep -x ls`, root).Prints("0", "bin", "ls")
		l.Shell(`kern box --rootfs "$1" -u 12:34 -- sh -c 'id -u; id -g'`, root).Prints("12", "34")
		l.Shell(`mkdir alone; cp "$2/kern-box" alone; PATH=/nowhere alone/kern-box --rootfs "$1" -- echo alone`, root, kerntest.Bin).Prints("alone")
		l.Kern("box", "--rootfs", "absent").Refuses("does not exist")
		l.Kern("box", "--rootfs", root+"/bin/busybox").Refuses("not a folder")
		l.Kern("box", "--rootfs", root).Refuses("no command")
	})
}

func TestVolumes(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.WriteFile("outer/a", "from the host\n", 0o644)
		l.WriteFile("inner/b", "b\n", 0o644)
		l.sh("cat /w/a /w/in/b /etc/one; echo from the box >/w/c", "-v", "./inner:/w/in", "-v", "./outer:/w", "-v", "./inner/b:/etc/one").Prints("from the host", "b", "b")
		l.Shell(`cat outer/c; test -O outer/c`).Prints("from the box")
		l.sh("touch /w/a", "-v", "./outer:/w:ro").Exits(1).Says("Read-only")
		l.sh("cat /etc/hosts", "-v", "./inner/b:/etc/hosts").Prints("b")
		l.sh("true", "-v", "./outer:/w:ro", "-v", "./inner:/w/absent").Refuses("/w/absent", "read-only mount")
		l.sh("true", "-v", "./outer:/etc/passwd").Refuses("one is a folder")
		l.sh("true", "-v", "./outer:/").Refuses("nothing may be mounted on /")
		l.sh("true", "--tmpfs", "/proc/sys").Refuses("nothing may be mounted on /proc/sys")
	})
}

func TestAReadOnlyVolumeCoversTheMountsBelowIt(t *testing.T) {
	l := user(t)
	const script = `mkdir -p w/below; unshare -Urm sh -c 'mount -t tmpfs x w/below; echo seen >w/below/f
		kern box --rootfs "$0" -v "./w:/w:$1" -- sh -c "cat /w/below/f; touch /w/below/g"' "$@"`
	root := l.rootfs("root")
	l.Shell(script, root, "rw").Prints("seen")
	l.Shell(script, root, "ro").Exits(1).Says("/w/below/g: Read-only")
}

func TestVolumesOnAKernelWithoutMountSetattr(t *testing.T) {
	l := user(t)
	const old = `mkdir -p w; strace -f -o /dev/null -e inject=mount_setattr:error=ENOSYS kern box --rootfs "$1" -v "./w:/w:$2" -- sh -c 'touch /w/f; grep " /w " /proc/mounts | grep -o nodev'`
	root := l.rootfs("root")
	l.Shell(old, root, "rw").Prints("nodev").Quietly()
	l.Shell(old, root, "ro").Prints("nodev").Says("Read-only")
	l.withHostFiles("mkdir w/below; mount -t tmpfs x w/below", "set -- root ro; "+old).Refuses("5.12", "no mounts below it")
}

func TestTheHostNetworkOnAKernelWithoutMountSetattr(t *testing.T) {
	l := user(t)
	l.rootfs("root")
	l.withHostFiles("mount -t tmpfs below /sys/module; mkdir '/sys/module/a b'; mount -t tmpfs below '/sys/module/a b'",
		`strace -f -o /dev/null -e inject=mount_setattr:error=ENOSYS kern box --rootfs root --net host -- sh -c '
			ls /sys/fs/cgroup; touch /sys/f /sys/module/f /sys/module/a?b 2>&1 | grep -c Read-only'`).Prints("3")
}

func TestTmpfs(t *testing.T) {
	l := user(t)
	const run = "cp /bin/busybox /t/true && /t/true"
	l.sh(run, "--tmpfs", "/t").Exits(126)
	l.sh(run, "--tmpfs", "/t:exec", "-u", "nobody").Exits(0)
	l.sh(run, "--tmpfs", "/t:size=64k").Exits(1).Says("No space")
	l.sh("stat -c '%a %u' /t", "--tmpfs", "/t:mode=750,uid=7").Prints("750 7")
}

func TestTargetsResolveInsideTheBox(t *testing.T) {
	l := user(t)
	outside := filepath.Dir(l.WriteFile("outside/original", "", 0o644))
	l.WriteFile("data/mark", "found\n", 0o644)
	l.Load("links", nil, kerntest.Busybox(t), kerntest.Layer{
		kerntest.Symlink("absolute", outside),
		kerntest.Symlink("relative", strings.Repeat("../", 20)+outside),
		kerntest.Symlink("loop", "loop"),
		kerntest.Symlink("magic", "/proc/self/root"),
		kerntest.Symlink("etc/hosts", outside+"/hosts"),
		kerntest.Symlink("proc", outside), kerntest.Symlink("dev", outside), kerntest.Regular("sys", "", 0o644),
	})
	for _, link := range []string{"/absolute", "/relative"} {
		l.sh("cat "+outside+"/new/mark; ls "+outside+"; ls -d /proc/1 /dev/null /sys/class", "--image", "links", "-v", "./data:"+link+"/new", "-w", link+"/work").
			Prints("found", "hosts", "new", "work", "/dev/null", "/proc/1", "/sys/class")
	}
	l.sh("true", "--image", "links", "-v", "./data:/loop/x").Refuses("symbolic links")
	l.sh("true", "--image", "links", "-v", "./data:/magic/x").Refuses("/proc")

	// A link inside a volume is followed by the kernel alone.
	for fd := 3; fd < 48; fd++ {
		l.Shell(`ln -sfn "/proc/self/fd/$1" data/fd; kern box --image busybox -v ./data:/d --tmpfs /d/fd/made -- true 7<outside`, fmt.Sprint(fd)).Exits(125)
	}
	l.Shell("ls outside").Prints("original")
}

func TestKernStateCannotBeMounted(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.Shell(`ln -s .local/share/kern/images link`).Exits(0)
		for _, source := range []string{l.State(""), l.State("format"), "./link"} {
			l.sh("true", "-v", source+":/x").Refuses("kern's own state")
		}
		l.Kern("box", "--rootfs", l.State("layers"), "--", "true").Refuses("kern's own state")
		l.sh("ls -A /host/.local/share /host/.local/share/kern; touch /host/ok; ! touch /host/.local/share/kern/f", "-v", l.Home+":/host").
			Prints("/host/.local/share:", "kern", "", "/host/.local/share/kern:")
		l.sh("ls -A /host"+l.State(""), "-v", "/:/host:ro").Prints()
		l.Kern("box", "--rootfs", l.Home, "--", "true").Refuses("kern's own state")
	})
}

func TestTheMostLayers(t *testing.T) {
	l := user(t)
	layers := []kerntest.Layer{kerntest.Busybox(t)}
	for n := 2; n <= 127; n++ {
		layers = append(layers, kerntest.Layer{kerntest.Dir("n", 0o755), kerntest.Regular(fmt.Sprint("n/", n), "", 0o644), kerntest.Regular("top", fmt.Sprintln(n), 0o644)})
	}
	l.Load("tall", nil, layers...)
	l.sh("cat /top; ls /n | wc -l", "--image", "tall").Prints("127", "126")
}

func TestTheRootFolderKeepsItsOwnerAndMode(t *testing.T) {
	l := user(t)
	l.Load("owned", nil, kerntest.Busybox(t), kerntest.Layer{kerntest.Dir("./", 0o775).Owned(5, 6)})
	for _, flag := range []string{"--read-only=false", "--read-only", "--keep-id"} {
		l.sh("stat -c '%a %u:%g' /", "--image", "owned", flag).Prints("775 5:6")
	}
}

func TestARunningBoxKeepsItsImage(t *testing.T) {
	l := user(t)
	box := l.Start(l.boxCommand(shell("echo ready; sleep 100")...)).Await("ready")
	l.Kern("rmi", "busybox").Exits(125)
	box.Signal(15).Finish()
	l.Kern("rmi", "busybox").Exits(0)
}
