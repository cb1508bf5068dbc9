package layer

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/layerfs"
)

// A tidier makes an upper folder show just what its tar stream will.
type tidier struct {
	*Store
	folder string
	below  *layerfs.Stack
}

// walk tidies a folder. The lower layers show in it if it is merged.
func (t tidier) walk(dir string, merged bool) error {
	entries, err := os.ReadDir(t.folder + dir)
	for _, entry := range entries {
		if err == nil {
			err = t.visit(path.Join(dir, entry.Name()), entry.Type(), merged)
		}
	}
	return err
}

func (t tidier) visit(name string, kind fs.FileMode, merged bool) (err error) {
	file := t.folder + name
	if len(file) >= unix.PathMax {
		return fmt.Errorf("%.60s...: the path is too long for a layer", name)
	} else if strings.HasPrefix(path.Base(name), ".wh.") {
		return fmt.Errorf("%s: a layer takes such a name for a deletion; rename the file", name)
	}
	var beneath *layerfs.Entry
	if merged && kind&(fs.ModeDir|fs.ModeCharDevice|fs.ModeSocket) != 0 {
		if beneath, err = t.below.Lstat(name); err != nil {
			return err
		}
	}
	switch {
	case kind&fs.ModeSocket != 0 && beneath != nil: // tar has no sockets, and this one has replaced a file
		return cmp.Or(os.Remove(file), unix.Mknod(file, unix.S_IFCHR, 0))
	case kind&fs.ModeSocket != 0, kind&fs.ModeCharDevice != 0 && beneath == nil: // or a whiteout with nothing to hide
		return os.Remove(file)
	case kind.IsDir():
		merged = beneath != nil && beneath.IsDir()
		if layerfs.IsOpaque(file) {
			if !merged { // some kernels mark every new folder
				err = unix.Lremovexattr(file, layerfs.OpaqueXattr)
			}
			merged = false
		}
		err = cmp.Or(err, t.walk(name, merged))
	}
	return cmp.Or(err, t.clamp(file))
}

// clamp changes the file itself, so that later steps see the same times in every build.
func (t tidier) clamp(file string) error {
	if t.Epoch == nil {
		return nil
	}
	var stat unix.Stat_t
	if err := unix.Lstat(file, &stat); err != nil || stat.Mtim.Sec < t.Epoch.Unix() {
		return err
	}
	epoch := unix.Timespec{Sec: t.Epoch.Unix()}
	return unix.UtimesNanoAt(unix.AT_FDCWD, file, []unix.Timespec{epoch, epoch}, unix.AT_SYMLINK_NOFOLLOW)
}
