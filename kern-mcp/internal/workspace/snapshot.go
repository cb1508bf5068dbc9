package workspace

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"kern/lib/tarcopy"
)

func (w *Workspace) checkOutside(archive string) error {
	if w.Holds(archive) {
		return fmt.Errorf("the snapshot %s is inside the workspace; keep it elsewhere", archive)
	}
	return w.Check()
}

// Snapshot writes the workspace to a tar file on the host. Sockets are left out.
func (w *Workspace) Snapshot(archive string) error {
	w.busy.RLock()
	defer w.busy.RUnlock()
	if err := w.checkOutside(archive); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(archive), ".snapshot-")
	if err != nil {
		return err
	}
	if err = cmp.Or(w.pack(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), archive)
	}
	if err != nil {
		os.Remove(file.Name())
	}
	return err
}

func (w *Workspace) pack(to io.Writer) error {
	names, err := w.Names()
	slices.Sort(names)
	buffered := bufio.NewWriterSize(to, 256<<10)
	stream := tar.NewWriter(buffered)
	packer := tarcopy.Packer{Writer: stream, Skipped: func(string, string) {}}
	if w.Cap > 0 {
		growth := w.Growth()
		packer.Writer = &boundedWriter{stream, w.listed + max(0, growth) + w.Cap}
	}
	for i := 0; err == nil && i < len(names); i++ {
		err = packer.Pack(w.fd(), names[i], names[i])
	}
	return cmp.Or(err, stream.Close(), buffered.Flush())
}

// A boundedWriter keeps sparse files, which cost a cell nothing, from filling the host's disk with their holes.
type boundedWriter struct {
	*tar.Writer
	room int64
}

func (b *boundedWriter) WriteHeader(header *tar.Header) error {
	if b.room -= header.Size; b.room < 0 {
		return fmt.Errorf("with %q, the holes in sparse files come to more than the workspace's cap, and a snapshot has to fill them; delete such files first", header.Name)
	}
	return b.Writer.WriteHeader(header)
}

// Restore makes the workspace hold just what a snapshot does. If the snapshot is bad, nothing changes.
func (w *Workspace) Restore(archive string) error {
	w.busy.Lock()
	defer w.busy.Unlock()
	if err := w.checkOutside(archive); err != nil {
		return err
	}
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	if !endsAsTar(file) {
		return fmt.Errorf("the snapshot %s is not a tar file, or is cut short", archive)
	}
	old, err := w.Names()
	if err != nil {
		return err
	}
	incoming, outgoing := draftName(), draftName()
	defer removeAll(filepath.Join(w.Path, incoming))
	in, err := w.makeFolder(incoming)
	if err != nil {
		return err
	}
	defer in.Close()
	if err := new(tarcopy.Unpacker).Unpack(int(in.Fd()), file); err != nil {
		return fmt.Errorf("the snapshot %s: %w", archive, err)
	}
	fresh, err := in.Readdirnames(0)
	if err != nil {
		return err
	}
	out, err := w.makeFolder(outgoing)
	if err != nil {
		return err
	}
	defer out.Close()
	if moved, err := moveAll(w.dir, out, old); err != nil {
		_, undoErr := moveAll(out, w.dir, old[:moved])
		return errors.Join(err, undoErr, w.root.Remove(outgoing))
	}
	if _, err := moveAll(in, w.dir, fresh); err != nil {
		return fmt.Errorf("%w; the former files are in %s", err, outgoing)
	}
	return removeAll(filepath.Join(w.Path, outgoing))
}

// endsAsTar looks for the two empty blocks. Without them, a file that is empty or cut between entries reads as whole.
func endsAsTar(file *os.File) bool {
	info, err := file.Stat()
	if err != nil {
		return false
	}
	var end, zeros [1024]byte
	_, err = file.ReadAt(end[:], info.Size()-int64(len(end)))
	return err == nil && end == zeros
}

func (w *Workspace) makeFolder(name string) (*os.File, error) {
	if err := w.root.Mkdir(name, 0o700); err != nil {
		return nil, err
	}
	return w.root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

func moveAll(from, to *os.File, names []string) (moved int, err error) {
	for i, name := range names {
		if err := move(int(from.Fd()), int(to.Fd()), name); err != nil {
			return i, &os.PathError{Op: "move", Path: name, Err: err}
		}
	}
	return len(names), nil
}

// move lends a read-only folder the permission that a change of parent takes.
func move(from, to int, name string) error {
	var stat unix.Stat_t
	if unix.Fstatat(from, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&0o700 != 0o700 {
		if dir := openFolder(from, name, 0o700); dir != nil {
			defer dir.Close()
			defer unix.Fchmod(int(dir.Fd()), stat.Mode&^unix.S_IFMT)
		}
	}
	return unix.Renameat(from, name, to, name)
}
