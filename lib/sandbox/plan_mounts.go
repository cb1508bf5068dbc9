package sandbox

import (
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"kern/lib/idmap"
	"kern/lib/step"
)

const cloneOne = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC

// noLinks makes sure that a host path is still the one that was checked.
var noLinks = unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}

// hasMountSetattr is false on Linux 5.11.
var hasMountSetattr = sync.OnceValue(func() bool {
	return unix.MountSetattr(-1, "", 0, &unix.MountAttr{}) != unix.ENOSYS
})

// openSources takes a detached copy of each host path while the host's files can still be seen.
func (p *planner) openSources() {
	for _, mount := range p.mounts {
		if mount.Source != "" {
			mount.tree = p.cloneHostTree(mount.what, mount.Source, mount.attributes())
		}
	}
}

// attributes keep devices out, since no cgroup does, and keep a harmless one from being changed.
func (a *attachment) attributes() uint64 {
	switch {
	case a.device:
		return unix.MOUNT_ATTR_RDONLY
	case a.ReadOnly:
		return unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV
	}
	return unix.MOUNT_ATTR_NODEV
}

func (p *planner) openHostPath(what, source string) *step.Slot {
	fd := new(step.Slot)
	p.Add(what, unix.SYS_OPENAT2, unix.AT_FDCWD, source, &noLinks, unix.SizeofOpenHow).Into(fd)
	return fd
}

// cloneHostTree copies source with the mounts below it and sets attributes on all
// of them. Without mount_setattr it copies the one mount, for restrict to finish;
// the kernel refuses that when there are others below.
func (p *planner) cloneHostTree(what, source string, attributes uint64) *step.Slot {
	fd, tree := p.openHostPath(what, source), new(step.Slot)
	if hasMountSetattr() {
		attr := &unix.MountAttr{Attr_set: attributes}
		p.Add(what, unix.SYS_OPEN_TREE, fd, "", cloneOne|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE).Into(tree)
		p.Add(what, unix.SYS_MOUNT_SETATTR, tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attr, unix.MOUNT_ATTR_SIZE_VER0)
	} else {
		p.Add(what, unix.SYS_OPEN_TREE, fd, "", cloneOne|unix.AT_EMPTY_PATH).Into(tree)
	}
	p.Close(fd)
	return tree
}

// restrict sets attributes on an attached mount, keeping the flags that the host has locked.
func (p *planner) restrict(what, source, target string, attributes uint64) {
	var host unix.Statfs_t
	_ = unix.Statfs(source, &host) // the remount fails if a locked flag is missing
	flags := int(attributes) | int(host.Flags)&(inert|unix.MS_RDONLY)
	p.Add(what, unix.SYS_MOUNT, 0, target, 0, unix.MS_REMOUNT|unix.MS_BIND|flags, 0)
}

func (p *planner) attachMounts() error {
	for _, mount := range p.mounts {
		p.create(mount.at, mount.isDir, nil)
		if mount.tree == nil {
			p.mountTmpfs(mount.what, mount.at.path, mount.tmpfsFlags(), strings.Join(append([]string{"mode=1777"}, mount.Options...), ","))
			p.countTmpfs(mount.what, mount.at.path)
			if mount.origin == secrets {
				if err := p.writeSecrets(mount); err != nil {
					return err
				}
			}
			continue
		}
		target := openInBox(p.List, mount.what, mount.at.path)
		p.Add(mount.what, unix.SYS_MOVE_MOUNT, mount.tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
		p.Close(target)
		p.Close(mount.tree)
		if mount.Source == "" && mount.ReadOnly || mount.Source != "" && !hasMountSetattr() {
			p.restrict(mount.what, mount.Source, mount.at.path, mount.attributes())
		}
		p.hideState(mount.at.path, mount.hides)
	}
	return nil
}

func (a *attachment) tmpfsFlags() int {
	flags := inert
	if a.Exec {
		flags &^= unix.MS_NOEXEC
	}
	if a.SetUID {
		flags &^= unix.MS_NOSUID
	}
	if a.ReadOnly {
		flags |= unix.MS_RDONLY
	}
	return flags
}

func (p *planner) mountTmpfs(what, target string, flags int, options string) {
	dir := openInBox(p.List, what, target)
	p.Add(what, unix.SYS_FCHDIR, dir)
	p.Add(what, unix.SYS_MOUNT, "tmpfs", ".", "tmpfs", flags, options)
	p.Close(dir)
}

func (p *planner) hideState(mountPoint string, below []string) {
	for _, relative := range below {
		target := path.Join(mountPoint, relative)
		p.mountTmpfs("hide kern's state at "+target, target, inert|unix.MS_RDONLY, "mode=555")
	}
}

// create makes whatever is missing of a path. With an owner, it gives that owner what it made.
func (p *planner) create(at location, isDir bool, owner *idmap.Owner) {
	for end := at.existing + 1; end <= len(at.path); end++ {
		if end < len(at.path) && (at.path[end] != '/' || end == 1) {
			continue
		}
		what := "create " + at.path[:end]
		parent, name := path.Split(at.path[:end])
		dir := openInBox(p.List, what, parent)
		var creation *step.Step
		if isDir || end < len(at.path) {
			creation = p.Add(what, unix.SYS_MKDIRAT, dir, name, 0o755)
		} else {
			creation = p.Add(what, unix.SYS_MKNODAT, dir, name, unix.S_IFREG|0o644, 0)
		}
		creation.Tolerate(unix.EEXIST)
		if owner != nil {
			creation.Skipping(1)
			p.Add(what, unix.SYS_FCHOWNAT, dir, name, owner.UID, owner.GID, unix.AT_SYMLINK_NOFOLLOW)
		}
		p.Close(dir)
	}
}
