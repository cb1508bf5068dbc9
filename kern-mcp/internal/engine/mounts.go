package engine

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"kern/kern-mcp/internal/settings"
	"kern/kern-mcp/internal/workspace"
	"kern/lib/boxspec"
	"kern/lib/sandbox"
	"kern/lib/sibling"
	"kern/lib/tree"
)

// admitPaths resolves the mounts, and refuses settings under which a cell could change what the next box is or has.
func (e *Engine) admitPaths() (err error) {
	own, mounts := e.ownFiles(), e.Settings.Mounts
	for _, file := range own {
		if e.Workspace.Holds(file) {
			return fmt.Errorf("the workspace %s is refused, since boxes could replace %s; choose a folder of its own", e.Workspace.Path, file)
		}
	}
	sources := []string{e.Workspace.Path}
	for i := range mounts {
		mount := &mounts[i]
		if e.Workspace.Holds(mount.Source) {
			return fmt.Errorf("the mount %s is inside the workspace, where a cell could replace it with a link; keep it elsewhere", mount.Source)
		}
		if mount.Target = filepath.Clean(mount.Target); mount.Target == workspace.Mount || boxspec.Within(mount.Target, cellDir) {
			return fmt.Errorf("a mount cannot be at %s, which the sandbox uses; choose another path", mount.Target)
		}
		if mount.Source, err = boxspec.HostPath(mount.Source); err != nil {
			return fmt.Errorf("mounts: %w", err)
		}
		sources = append(sources, mount.Source)
	}
	for _, mount := range mounts {
		// A box cannot replace the very source of a mount, only what is in it.
		others := slices.DeleteFunc(slices.Clone(sources), func(source string) bool { return source == mount.Source })
		for _, path := range slices.Concat(own, others) {
			if mount.Writable && workspace.LeadsThrough(path, mount.Source) {
				return fmt.Errorf("the writable mount %s is refused, since boxes could replace %s; keep the two apart, or mount it read-only", mount.Source, path)
			}
		}
	}
	return nil
}

// ownFiles are those from which each box is started.
func (e *Engine) ownFiles() []string {
	self, _ := os.Executable()
	box, _ := sibling.Find("kern-box")
	files := []string{self, box, e.kern, e.Workspace.Private.Path(".")}
	if len(e.Settings.Profiles) > 0 {
		config, _ := os.UserConfigDir()
		files = append(files, cmp.Or(os.Getenv("KERN_CONFIG"), filepath.Join(config, "kern/kern.toml")))
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

// isOutdated reports whether a box started now would have other files at its mounts: the host may have replaced a source.
func (b *box) isOutdated(mounts []settings.Mount) bool {
	return b.anyMount(mounts, func(mount settings.Mount, seen *unix.Statx_t) bool {
		var source unix.Stat_t
		return unix.Stat(mount.Source, &source) != nil || source.Ino != seen.Ino || source.Dev != unix.Mkdev(seen.Dev_major, seen.Dev_minor)
	})
}

// hasLostMount reports whether the host has removed a mount point in the workspace, as a restore does. The kernel then drops the mount.
func (b *box) hasLostMount(mounts []settings.Mount) bool {
	return b.anyMount(mounts, func(_ settings.Mount, seen *unix.Statx_t) bool {
		return seen.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0
	})
}

// anyMount reports whether a mount's target is missing in the box, or is wrong.
func (b *box) anyMount(mounts []settings.Mount, wrong func(mount settings.Mount, seen *unix.Statx_t) bool) bool {
	if len(mounts) == 0 {
		return false
	}
	root, err := sandbox.OpenRoot(b.pidfd)
	if err != nil {
		return true
	}
	defer unix.Close(root)
	return slices.ContainsFunc(mounts, func(mount settings.Mount) bool {
		target, err := tree.OpenInRoot(root, mount.Target, unix.O_PATH)
		if err != nil {
			return err != unix.EACCES // a closed folder of the image's says nothing
		}
		defer unix.Close(target)
		var seen unix.Statx_t
		return unix.Statx(target, "", unix.AT_EMPTY_PATH, unix.STATX_INO, &seen) != nil || wrong(mount, &seen)
	})
}
