package sandbox

import (
	"cmp"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/step"
)

// harmlessDevices are the host's nodes that every box gets.
var harmlessDevices = []struct {
	path   string
	number uint64
}{
	{"/dev/null", 0x103}, {"/dev/zero", 0x105}, {"/dev/full", 0x107},
	{"/dev/random", 0x108}, {"/dev/urandom", 0x109}, {"/dev/tty", 0x500},
}

var devLinks = [][2]string{
	{"dev/fd", "/proc/self/fd"}, {"dev/stdin", "/proc/self/fd/0"}, {"dev/stdout", "/proc/self/fd/1"},
	{"dev/stderr", "/proc/self/fd/2"}, {"dev/ptmx", "pts/ptmx"},
}

const (
	inert    = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	ttyGroup = 5

	defaultShmSize = 64 << 20

	// stage is a folder of /dev's tmpfs for the sources of kern's own binds.
	// The mount on /dev/shm then covers it, which saves a file system.
	stage = "dev/shm"
)

func (p *planner) mountDev() {
	p.Add("mount /dev", unix.SYS_MOUNT, "tmpfs", "dev", "tmpfs", unix.MS_NOSUID, "mode=755,size=64m")
	for _, dir := range []string{"dev/pts", "dev/shm", "dev/mqueue"} {
		p.mkdir("mount /dev", dir, 0o755)
	}
	for _, link := range devLinks {
		p.Add("mount /dev", unix.SYS_SYMLINKAT, link[1], unix.AT_FDCWD, link[0])
	}
	for _, device := range harmlessDevices {
		what, target := "bind "+device.path, device.path[1:]
		p.Add(what, unix.SYS_MKNODAT, unix.AT_FDCWD, target, unix.S_IFREG, 0)
		p.Add(what, unix.SYS_MOUNT, device.path, target, 0, unix.MS_BIND, 0)
		if p.realRoot { // who owns the host's node, and could change its mode
			p.remountReadOnly(what, target, unix.MS_NOSUID|unix.MS_NOEXEC)
		}
	}
	options := "newinstance,ptmxmode=666,mode=620"
	if p.Spec.IDs.GIDs.Contains(ttyGroup) {
		options += ",gid=5"
	}
	p.Add("mount /dev/pts", unix.SYS_MOUNT, "devpts", "dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, options)
	p.Add("mount /dev/mqueue", unix.SYS_MOUNT, "mqueue", "dev/mqueue", "mqueue", inert, 0).Tolerate(unix.ENODEV)

	p.mkdir("", emptyDir, 0o555)
	p.Add("", unix.SYS_MOUNT, emptyDir, emptyDir, 0, unix.MS_BIND, 0)
	p.remountReadOnly("", emptyDir, inert)
}

func (p *planner) mountShm() {
	size := strconv.FormatInt(cmp.Or(p.Spec.ShmSize, defaultShmSize), 10)
	p.Add("mount /dev/shm", unix.SYS_MOUNT, "shm", "dev/shm", "tmpfs", inert, "mode=1777,size="+size)
	p.countTmpfs("mount /dev/shm", "dev/shm")
}

func (p *planner) remountReadOnly(what, target string, flags int) {
	p.Add(what, unix.SYS_MOUNT, 0, target, 0, unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|flags, 0)
}

// listOwnFiles adds to the files that every box has from kern.
func (p *planner) listOwnFiles() {
	if p.Spec.NetOf != "" && !slices.ContainsFunc(p.Spec.Mounts, func(m boxspec.Mount) bool { return boxspec.Within(resolverPath, m.Target) }) {
		p.mounts = append(p.mounts, &attachment{Mount: boxspec.Mount{Target: resolverPath, ReadOnly: p.Spec.ReadOnly}, origin: nameFile})
	}
	for _, secret := range p.Spec.SecretFiles {
		p.mounts = append(p.mounts, &attachment{Mount: boxspec.Mount{Target: secret.Name, ReadOnly: true}, origin: nameFile})
	}
}

// stageOwnFiles writes the files of /etc that tell the box its names, and the secrets that are mounted by themselves.
func (p *planner) stageOwnFiles() error {
	for i, mount := range p.mounts {
		if mount.origin != nameFile {
			continue
		}
		staged := stage + "/" + strconv.Itoa(i)
		if s := slices.IndexFunc(p.Spec.SecretFiles, func(s boxspec.Secret) bool { return s.Name == mount.Target }); s >= 0 {
			if err := p.writeSecret(p.Spec.SecretFiles[s], unix.AT_FDCWD, staged); err != nil {
				return err
			}
		} else if content, err := p.nameFile(mount.Target); err != nil {
			return err
		} else {
			p.WriteFile("", unix.AT_FDCWD, staged, unix.O_CREAT, 0o644, content)
		}
		mount.tree = new(step.Slot)
		p.Add("", unix.SYS_OPEN_TREE, unix.AT_FDCWD, staged, cloneOne).Into(mount.tree)
	}
	return nil
}

// openConsole opens the workload's terminal, which is also /dev/console.
func (p *planner) openConsole() {
	const what = "bind the terminal to /dev/console"
	terminal, tree := &p.box.terminal, new(step.Slot)
	terminal.planOpening(p.List, p.Spec.Process.User.UID, p.Stdio.Size)
	p.Add(what, unix.SYS_MKNODAT, unix.AT_FDCWD, "/dev/console", unix.S_IFREG, 0)
	p.Add(what, unix.SYS_OPEN_TREE, &terminal.slave, "", cloneOne|unix.AT_EMPTY_PATH).Into(tree)
	p.Add(what, unix.SYS_MOVE_MOUNT, tree, "", unix.AT_FDCWD, "/dev/console", unix.MOVE_MOUNT_F_EMPTY_PATH)
}
