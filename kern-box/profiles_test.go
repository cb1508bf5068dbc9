package main

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"kern/lib/kerntest"
)

const profiles = `
[[cpu]]
id = "cpu:0"
cores = 8.0
[[vcpu]]
name = "heavy"
backend = "cpu:0"
memory = "512m"
nice = 4
[[vcpu]]
name = "meek"
nice = 9
[[vdisk]]
name = "scratch"
size = "8m"
`

func TestProfilesCompose(t *testing.T) {
	l := user(t)
	l.WriteFile(".config/kern/kern.toml", profiles, 0o644)
	l.WriteFile("other.toml", "[[vcpu]]\nname = 'heavy'\nnice = 15\n", 0o644)
	const nice = "cut -d' ' -f19 /proc/self/stat"
	l.sh(nice, "vcpu:heavy", "train").Prints("4")
	l.sh(nice, "train", "vcpu:heavy", "vcpu:meek").Prints("9")
	l.sh(nice, "--nice", "2", "vcpu:meek").Prints("2")
	l.sh(nice, "--config", "other.toml", "vcpu:heavy").Prints("15")
	l.Shell("kern run vcpu:heavy nice; kern run vcpu:heavy --nice 1 vcpu:meek -- nice; KERN_CONFIG=other.toml kern run vcpu:heavy nice").Prints("4", "1", "15")
	l.serve("db", "")
	l.Kern("update", "vcpu:heavy", "db").Prints("db")
	kerntest.Equal(t, "the memory cap", l.inspect("db", "{{.Config.Limits.Memory}}"), "536870912")

	l.sh("true", "vcpu:haevy").Refuses("heavy")
	l.sh("true", "--config", "absent.toml").Refuses("absent.toml")
	l.Kern("run", "vdisk:scratch", "true").Refuses("only to a new box")
}

func TestScratchDisk(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.WriteFile(".config/kern/kern.toml", profiles, 0o644)
		l.sh("cd /vdisk/scratch; cp /bin/busybox echo; ./echo ran; head -c 9m /dev/zero | cat >f; du -sm", "vdisk:scratch", "--read-only", "-u", "nobody").
			Prints("ran", "8\t.").Says("No space left", "/vdisk/scratch as 8 MiB of tmpfs")
		l.sh("true", "vdisk:scratch", "--tmpfs", "/vdisk/scratch").Refuses("two mounts")
	})
}

func TestGrantedDevices(t *testing.T) {
	l := user(t)
	const group = 4242
	node := func(name string, major, minor uint32) {
		os.Remove(l.Path(name))
		if err := errors.Join(unix.Mknod(l.Path(name), unix.S_IFCHR, int(unix.Mkdev(major, minor))), os.Chown(l.Path(name), 0, group), os.Chmod(l.Path(name), 0o660)); err != nil {
			t.Fatal(err)
		}
	}
	node("sensor", 1, 5) // these act as /dev/zero
	node("chip", 1, 5)
	node("other", 1, 5)
	l.Shell(`ln -s sensor by-id; kern config add vgpio:sensor --i2c "$PWD/by-id"
		kern config add gpio:0 --path "$PWD/chip"; kern config add vgpio:leds --backend gpio:0 --pins 17`).Exits(0)
	read := append(shell(`head -c 3 "$0/by-id" | wc -c; ls "$0"`, "vgpio:sensor", "-u", "nobody"), l.Home)
	member := l.boxCommand(read...)
	member.SysProcAttr.Credential.Groups = []uint32{group}
	l.Run(member).Prints("3", "by-id")
	l.box(read...).Prints("0", "by-id").Says("Permission denied")
	l.Shell("kern box --image busybox --plan vgpio:leds | sort -u | grep -c 'grant the device .*/chip: .*every line'").Prints("1")

	l.detach("db", "true", "vgpio:sensor")
	l.Kern("wait", "db").Prints("0")
	node("sensor", 1, 1)
	l.Kern("start", "db").Refuses("1:1")
	os.Remove(l.Path("sensor"))
	l.sh("true", "vgpio:sensor").Refuses("does not exist")
}
