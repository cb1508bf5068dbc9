package tarcopy

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/idmap"
	"kern/lib/tree"
)

// An Unpacker writes a tar stream below a folder. It follows no link there,
// whether the stream made it or it was there before, unless it is Merging.
type Unpacker struct {
	// Faithful keeps owners, set-id bits and capabilities. Otherwise files belong to Owner, or if nil to the caller.
	Faithful bool
	Owner    *idmap.Owner
	// Volatile are the devices of a stopped box's mounts in memory, where a copy would be lost at once.
	Volatile []uint64
	// Merging takes the folder for a root, within which links to folders are followed,
	// and gives a folder that is there already the attributes of the stream's.
	Merging bool
	// Replacing lets an entry take the place of one of any other kind.
	Replacing bool
	// Adjust, if set, may change each entry, or leave it out.
	Adjust func(*tar.Header) (keep bool, err error)

	dir      int
	madeDirs []*tar.Header
	buffer   []byte

	// The folder of the last entry stays open for the next, until something is replaced, which may be a link on the way there.
	parent     int
	parentName string
}

// Copy unpacks into dir what pack writes.
func (u *Unpacker) Copy(dir int, pack func(Writer) error) error {
	return relayEntries(pack, func(entries entryReader) error { return u.unpackAll(dir, entries) })
}

// Unpack writes the stream's files below dir. A folder that is there already keeps its owner and mode.
func (u *Unpacker) Unpack(dir int, stream io.Reader) error {
	return u.unpackAll(dir, tar.NewReader(bufio.NewReaderSize(stream, bufferSize)))
}

func (u *Unpacker) unpackAll(dir int, entries entryReader) error {
	u.dir, u.buffer = dir, make([]byte, bufferSize)
	defer u.forgetParent()
	for {
		header, err := entries.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			return err
		}
		keep := true
		if u.Adjust != nil {
			keep, err = u.Adjust(header)
		}
		if keep && err == nil {
			err = u.unpack(header, entries)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path.Clean(header.Name), err)
		}
	}
	// Last, since adding to a folder changes its time and its mode may forbid that.
	done := map[string]bool{}
	for _, header := range slices.Backward(u.madeDirs) {
		if done[relative(header.Name)] { // by a later entry, which wins
			continue
		}
		done[relative(header.Name)] = true
		fd, err := u.open(header.Name, unix.O_RDONLY|unix.O_DIRECTORY)
		if err == nil {
			err = u.setAttributes(fd, header)
			unix.Close(fd)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path.Clean(header.Name), err)
		}
	}
	return nil
}

func (u *Unpacker) open(name string, flags uint64) (int, error) {
	if u.Merging {
		return tree.OpenInRoot(u.dir, relative(name), flags)
	}
	fd, err := tree.OpenBeneath(u.dir, relative(name), flags)
	if err == unix.ELOOP {
		err = errors.New("a link is in the way, and kern writes through none")
	}
	return fd, err
}

func relative(name string) string { return path.Join(".", strings.TrimLeft(name, "/")) }

// openParent makes the folders that an archive leaves out. The descriptor is good until the next call.
func (u *Unpacker) openParent(dir string) (int, error) {
	if dir == u.parentName {
		return u.parent, nil
	}
	fd, err := u.open(dir, unix.O_PATH|unix.O_DIRECTORY)
	if err == unix.ENOENT && dir != "." {
		if err = u.unpack(&tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755, ModTime: time.Now()}, nil); err == nil {
			fd, err = u.open(dir, unix.O_PATH|unix.O_DIRECTORY)
		}
	}
	if u.forgetParent(); err == nil {
		u.parent, u.parentName = fd, dir
	}
	return fd, err
}

func (u *Unpacker) forgetParent() {
	if u.parentName != "" {
		unix.Close(u.parent)
		u.parentName = ""
	}
}

func (u *Unpacker) unpack(header *tar.Header, content io.Reader) error {
	whole := relative(header.Name)
	name := path.Base(whole)
	if !filepath.IsLocal(whole) || len(header.Name) > maxPathLength {
		return errors.New("the name leads out of the folder, or is too long")
	} else if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	parent, err := u.openParent(path.Dir(whole))
	if err != nil {
		return err
	}
	var old unix.Statx_t
	exists := unix.Statx(parent, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &old) == nil
	if !exists && len(u.Volatile) > 0 { // for its device
		_ = unix.Statx(parent, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE, &old)
	}
	switch isDir, kind := header.Typeflag == tar.TypeDir, old.Mode&unix.S_IFMT; {
	case u.Merging && isDir && exists && kind == unix.S_IFLNK && u.leadsToFolder(header.Name):
		return nil
	case u.Replacing && exists && (isDir != (kind == unix.S_IFDIR) || kind == unix.S_IFIFO):
		return u.replace(parent, name, header, content)
	case exists && isDir != (kind == unix.S_IFDIR):
		return errors.New("a folder and something that is not one cannot replace each other")
	case isDir && exists:
		if u.Merging {
			u.madeDirs = append(u.madeDirs, header)
		}
		return nil
	case slices.Contains(u.Volatile, unix.Mkdev(old.Dev_major, old.Dev_minor)):
		return errors.New("that place is in memory and is made anew at each start; start the box first")
	case isDir:
		u.madeDirs = append(u.madeDirs, header)
		return unix.Mkdirat(parent, name, 0o700)
	case !exists:
		if err = u.create(parent, name, header, content); err != nil && err != unix.EEXIST {
			_ = unix.Unlinkat(parent, name, 0) // a part of it, if anything
		}
		return err
	case kind != unix.S_IFREG && kind != unix.S_IFLNK && (kind != unix.S_IFIFO || header.Typeflag != tar.TypeFifo):
		return errors.New("a device, a socket or a pipe is in the way, and kern replaces none")
	case old.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
		return u.overwrite(header, content)
	}
	// Made beside the old file, which therefore survives a failure.
	draft := ".kern-" + boxspec.NewID()
	defer u.forgetParent()
	defer unix.Unlinkat(parent, draft, 0)
	if err := u.create(parent, draft, header, content); err != nil {
		return err
	}
	return unix.Renameat(parent, draft, parent, name)
}

func (u *Unpacker) replace(parent int, name string, header *tar.Header, content io.Reader) error {
	if _, err := tree.Remove(fdPath(parent) + "/" + name); err != nil {
		return err
	}
	u.forgetParent()
	gone := relative(header.Name) + "/"
	u.madeDirs = slices.DeleteFunc(u.madeDirs, func(dir *tar.Header) bool { return strings.HasPrefix(relative(dir.Name)+"/", gone) })
	return u.unpack(header, content)
}

func (u *Unpacker) leadsToFolder(name string) bool {
	fd, err := u.open(name, unix.O_PATH|unix.O_DIRECTORY)
	return err == nil && unix.Close(fd) == nil
}

// overwrite is for a file that is a mount point, such as /etc/hosts. From outside
// the box's mount namespace, a rename onto it would succeed and undo the mount.
func (u *Unpacker) overwrite(header *tar.Header, content io.Reader) error {
	if header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeGNUSparse {
		return errors.New("a mounted file can only take the content of a regular one")
	}
	fd, err := u.open(header.Name, unix.O_WRONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	// Cut afterwards, since the source may be this very file.
	size, err := io.CopyBuffer(file(fd), content, u.buffer)
	if err == nil {
		err = unix.Ftruncate(fd, size)
	}
	return cmp.Or(err, unix.Close(fd))
}

func (u *Unpacker) create(parent int, name string, header *tar.Header, content io.Reader) (err error) {
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		mode := uint32(0o600)
		if header.Mode&0o044 == 0o044 && len(header.PAXRecords) == 0 { // no secret, so it may as well start as it will end
			mode |= uint32(header.Mode) & 0o755
		}
		fd, err := unix.Openat(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
		if err != nil {
			return err
		}
		if _, err = io.CopyBuffer(file(fd), content, u.buffer); err == nil {
			err = u.setAttributes(fd, header)
		}
		return cmp.Or(err, unix.Close(fd))
	case tar.TypeLink:
		from, err := u.open(path.Dir(relative(header.Linkname)), unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer unix.Close(from)
		return unix.Linkat(from, path.Base(header.Linkname), parent, name, 0)
	case tar.TypeSymlink:
		err = unix.Symlinkat(header.Linkname, parent, name)
	case tar.TypeFifo:
		umask := unix.Umask(0)
		err = unix.Mknodat(parent, name, unix.S_IFIFO|uint32(header.Mode)&0o777, 0)
		unix.Umask(umask)
	default:
		return errors.New("a device cannot be copied")
	}
	if err == nil {
		err = u.chown(parent, name, header)
	}
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(parent, name, times(header), unix.AT_SYMLINK_NOFOLLOW)
}
