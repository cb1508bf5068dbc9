package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kern/kern-box/internal/boxfiles"
	"kern/lib/boxspec"
	"kern/lib/sandbox"
	"kern/lib/state"
	"kern/lib/tarcopy"
	"kern/lib/tree"
	"kern/lib/volume"
)

// A volume is filled by way of these two folders beside its data, so that
// a fill that is killed is either begun again or finished by the next.
const (
	partialCopy = "seed.partial"
	wholeCopy   = "seed"
)

// fill copies what a box's root has at each of its mounts into that volume, if
// the volume is empty. Its argument is the box's spec, with only those mounts.
func fill(dir state.Dir, args []string) error {
	var spec boxspec.Spec
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &spec) != nil {
		return command.UsageError("fill is kern-box's to run")
	}
	mountImage := func() (int, error) {
		bare := spec
		bare.Mounts, bare.ReadOnly, bare.Process.Workdir = nil, true, "/"
		return boxfiles.Mount(sandbox.Config{Spec: &bare, State: dir, Dir: dir.Path(volume.Dir), FolderFD: -1})
	}
	return boxfiles.With(&spec, mountImage, func(root int) error {
		for _, mount := range spec.Mounts {
			if err := fillOne(root, mount.Target, volume.Folder(dir, &spec, mount), mount.Anonymous && !spec.Durable()); err != nil {
				return fmt.Errorf("filling the volume at %s from the image: %w", mount.Target, err)
			}
		}
		return nil
	})
}

func fillOne(root int, target, folder string, throwaway bool) error {
	release, err := state.Lock(folder, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer release()
	data, seed := filepath.Join(folder, volume.DataDir), filepath.Join(folder, wholeCopy)
	if unix.Access(seed, unix.F_OK) != nil && isEmpty(data) {
		if err := copySeed(root, target, folder, throwaway); err != nil {
			return err
		}
	}
	if unix.Access(seed, unix.F_OK) == nil {
		if err := moveSeed(seed, data); err != nil {
			return err
		}
	}
	if isEmpty(data) { // another image may yet have something for it
		return nil
	}
	return os.WriteFile(filepath.Join(folder, volume.FilledFile), nil, 0o600)
}

func isEmpty(path string) bool {
	dir, err := os.Open(path)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return err == io.EOF
}

func copySeed(root int, target, folder string, throwaway bool) error {
	source, err := sandbox.OpenIn(root, target, unix.O_DIRECTORY)
	if err == unix.ENOENT || err == unix.ENOTDIR {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(source)
	if !tarcopy.Packable(source) { // such as /proc, where kern-box will refuse the mount
		return nil
	}
	partial := filepath.Join(folder, partialCopy)
	if _, err := tree.Remove(partial); err != nil {
		return err
	}
	dir, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	unpacker := tarcopy.Unpacker{Faithful: true}
	err = unpacker.Copy(int(dir.Fd()), func(stream tarcopy.Writer) error {
		packer := tarcopy.Packer{Writer: stream, Skipped: func(string, string) {}} // an image's sockets are dead anyway
		return packer.PackOpened(source, partialCopy)
	})
	if err == nil && !throwaway && !isEmpty(partial) {
		err = unix.Syncfs(int(dir.Fd()))
	}
	if err != nil {
		_, _ = tree.Remove(partial) // to give a full disk its room back
		return err
	}
	return os.Rename(partial, filepath.Join(folder, wholeCopy))
}

// moveSeed moves files and not the folder, which a running box may have mounted. It replaces none.
func moveSeed(seed, data string) error {
	var stat unix.Stat_t
	entries, err := os.ReadDir(seed)
	if err = cmp.Or(err, unix.Stat(seed, &stat)); err != nil {
		return err
	}
	for _, entry := range entries {
		err := unix.Renameat2(unix.AT_FDCWD, filepath.Join(seed, entry.Name()), unix.AT_FDCWD, filepath.Join(data, entry.Name()), unix.RENAME_NOREPLACE)
		if err != nil && err != unix.EEXIST {
			return err
		}
	}
	if err := cmp.Or(os.Chown(data, int(stat.Uid), int(stat.Gid)), unix.Chmod(data, stat.Mode&^unix.S_IFMT)); err != nil {
		return err
	}
	_, err = tree.Remove(seed)
	return err
}
