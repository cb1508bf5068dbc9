package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
)

// relative takes a path as a cell would write it. os.Root keeps links from leading out.
func (w *Workspace) relative(name string) (string, error) {
	if boxspec.Within(name, Mount) {
		name = "." + name[len(Mount):]
	}
	switch clean := path.Clean(name); {
	case len(name) > maxPathLength:
		return "", fmt.Errorf("%.60s...: the path is longer than %d bytes", name, maxPathLength)
	case strings.ContainsRune(name, 0):
		return "", fmt.Errorf("%q has a NUL in it", name)
	case path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../"):
		return "", fmt.Errorf("%s is outside the workspace; give a path relative to %s", name, Mount)
	default:
		return clean, w.Check()
	}
}

// explain keeps the host's paths, and those of temporary files, out of an error.
func explain(name string, err error) error {
	if err == nil {
		return nil
	}
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		err = cause
	}
	if err.Error() == "path escapes from parent" { // os does not export this error
		err = errors.New("a link on the way leads out of the workspace, or is absolute")
	}
	return fmt.Errorf("%s: %w", name, err)
}

func checkRegular(mode fs.FileMode) error {
	if mode.IsRegular() {
		return nil
	}
	return fmt.Errorf("it is a %s, not a regular file", kindOf(mode))
}

func kindOf(mode fs.FileMode) string {
	kinds := map[fs.FileMode]string{0: "file", fs.ModeDir: "folder", fs.ModeSymlink: "link", fs.ModeNamedPipe: "fifo", fs.ModeSocket: "socket"}
	return cmp.Or(kinds[mode.Type()], "device")
}

// Read opens a regular file, and returns its size.
func (w *Workspace) Read(name string) (*os.File, int64, error) {
	clean, err := w.relative(name)
	if err != nil {
		return nil, 0, err
	}
	// Opening a FIFO would otherwise wait for a writer.
	file, err := w.root.OpenFile(clean, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, 0, explain(name, err)
	}
	info, err := file.Stat()
	if err == nil {
		err = checkRegular(info.Mode())
	}
	if err != nil {
		file.Close()
		return nil, 0, explain(name, err)
	}
	return file, info.Size(), nil
}

// Write creates or replaces a file, with its parents. After an error the old file is whole.
func (w *Workspace) Write(name string, content io.Reader, size int64) error {
	w.busy.RLock()
	defer w.busy.RUnlock()
	clean, err := w.relative(name)
	if err != nil {
		return err
	}
	if strings.HasSuffix(name, "/") || clean == "." {
		return fmt.Errorf("%q names a folder; give the path of a file", name)
	}
	return explain(name, w.write(clean, content, size))
}

func (w *Workspace) write(name string, content io.Reader, size int64) error {
	old, err := w.root.Lstat(name)
	if err == nil {
		err, size = checkRegular(old.Mode()), size-old.Size()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if growth := w.Growth(); w.Cap > 0 && size > 0 && growth+size > w.Cap {
		return fmt.Errorf("the workspace would grow past its cap of %d MiB; delete some files first", w.Cap>>20)
	}
	if err := w.root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	draft := path.Join(path.Dir(name), draftName())
	file, err := w.root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil && old != nil {
		err = file.Chmod(old.Mode().Perm())
	}
	if err = cmp.Or(err, file.Close()); err == nil {
		err = w.root.Rename(draft, name)
	}
	if err != nil {
		w.root.Remove(draft)
	}
	return err
}

func draftName() string { return ".kern-" + boxspec.NewID() }

// An Entry is one line of a listing.
type Entry struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	Kind string `json:"kind"` // file, folder, link, fifo, socket or device
}

// List returns what is below a folder, sorted by path, and whether that is all.
// Past limit it leaves out the deepest entries, so that one large folder does not hide the rest.
func (w *Workspace) List(name string, limit int) (entries []Entry, complete bool, err error) {
	top, err := w.relative(name)
	if err != nil {
		return nil, false, err
	}
	entries, complete = []Entry{}, true
	for queue := []string{top}; len(queue) > 0 && complete; queue = queue[1:] {
		found, err := w.listOne(queue[0], limit+1-len(entries))
		if err != nil && queue[0] == top {
			return nil, false, explain(name, err)
		}
		if entries = append(entries, found...); len(entries) > limit {
			entries, complete = entries[:limit], false
		}
		for _, entry := range found {
			if entry.Kind == "folder" && len(entry.Path) < maxPathLength {
				queue = append(queue, entry.Path)
			}
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	return entries, complete, nil
}

func (w *Workspace) listOne(name string, limit int) (entries []Entry, err error) {
	dir, err := w.root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	found, err := dir.ReadDir(0)
	slices.SortFunc(found, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	for _, each := range found[:min(limit, len(found))] {
		entry := Entry{Path: path.Join(name, each.Name()), Kind: kindOf(each.Type())}
		var stat unix.Stat_t
		if each.Type().IsRegular() && unix.Fstatat(int(dir.Fd()), each.Name(), &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			entry.Size = stat.Size
		}
		entries = append(entries, entry)
	}
	return entries, err
}
