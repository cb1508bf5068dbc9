// Package tarcopy copies trees of files into and out of boxes, by way of a tar stream.
package tarcopy

import (
	"archive/tar"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"kern/lib/state"

	"golang.org/x/sys/unix"
)

// maxPathLength is the kernel's, and bounds how deep Pack goes.
const maxPathLength = unix.PathMax

// xattrRecord starts the key of an extended attribute in a header's PAXRecords.
const xattrRecord = "SCHILY.xattr."

// A Writer takes entries as a *tar.Writer does, but may keep and change a header.
type Writer interface {
	WriteHeader(*tar.Header) error
	io.Writer
}

// A Packer writes trees to a tar stream. It follows no link, and goes by
// descriptors, so a box that changes the tree meanwhile cannot lead it elsewhere.
type Packer struct {
	Writer
	Skipped func(name, why string)
	Shallow bool // a folder is written without what is in it

	ordinary   uint64               // the last device whose files were found not to be made up
	firstNames map[[2]uint64]string // of files with several links
	buffer     []byte
}

// Pack writes the file name in the folder parent, and all below it, under the name as.
func (p *Packer) Pack(parent int, name, as string) error {
	if len(as) > maxPathLength {
		return fmt.Errorf("%.60s...: the path is longer than %d bytes", as, maxPathLength)
	}
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == unix.ENOENT { // removed since it was listed
		return nil
	} else if err != nil {
		return &os.PathError{Op: "open", Path: as, Err: err}
	}
	defer unix.Close(fd)
	return p.PackOpened(fd, as)
}

// PackOpened is Pack for a file that has been opened with O_PATH.
func (p *Packer) PackOpened(fd int, as string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return &os.PathError{Op: "stat", Path: as, Err: err}
	}
	header := &tar.Header{
		Name: as, Mode: int64(stat.Mode &^ unix.S_IFMT), Uid: int(stat.Uid), Gid: int(stat.Gid),
		ModTime: time.Unix(stat.Mtim.Unix()), Format: tar.FormatPAX,
	}
	kind := stat.Mode & unix.S_IFMT
	if identity := [2]uint64{stat.Dev, stat.Ino}; stat.Nlink > 1 && (kind == unix.S_IFREG || kind == unix.S_IFLNK || kind == unix.S_IFIFO) {
		if first, seen := p.firstNames[identity]; seen {
			header.Typeflag, header.Linkname = tar.TypeLink, first
			return p.WriteHeader(header)
		} else if p.firstNames == nil {
			p.firstNames = map[[2]uint64]string{}
		}
		p.firstNames[identity] = as
	}
	switch kind {
	case unix.S_IFDIR, unix.S_IFREG:
		return p.packContent(fd, &stat, header)
	case unix.S_IFLNK:
		target := make([]byte, maxPathLength)
		n, err := unix.Readlinkat(fd, "", target)
		if err != nil {
			return &os.PathError{Op: "readlink", Path: as, Err: err}
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, string(target[:n])
	case unix.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	default:
		p.Skipped(as, "it is a socket or a device")
		return nil
	}
	return p.WriteHeader(header)
}

func (p *Packer) packContent(fd int, stat *unix.Stat_t, header *tar.Header) error {
	isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	if stat.Dev != p.ordinary && isMadeUp(fd) {
		p.Skipped(header.Name, "the kernel makes up its content")
		return nil
	}
	p.ordinary = stat.Dev
	opened, err := reopen(fd, unix.O_RDONLY)
	if err != nil {
		return &os.PathError{Op: "open", Path: header.Name, Err: err}
	}
	if p.buffer == nil {
		p.buffer = make([]byte, bufferSize)
	}
	if header.PAXRecords, err = p.readXattrs(opened); err != nil {
		unix.Close(opened)
		return &os.PathError{Op: "read the attributes of", Path: header.Name, Err: err}
	} else if !isDir {
		defer unix.Close(opened)
		return p.packFile(state.Reader{FD: opened, Path: header.Name}, stat.Size, header)
	}
	folder := os.NewFile(uintptr(opened), header.Name)
	defer folder.Close()
	as := header.Name
	header.Typeflag, header.Name = tar.TypeDir, as+"/"
	if err := p.WriteHeader(header); err != nil || p.Shallow {
		return err
	}
	names, err := folder.Readdirnames(0)
	slices.Sort(names)
	for i := 0; err == nil && i < len(names); i++ {
		err = p.Pack(opened, names[i], as+"/"+names[i])
	}
	return err
}

// Packable reports whether a file has a content that a copy could hold.
func Packable(fd int) bool {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat) // of a descriptor that is open
	kind := stat.Mode & unix.S_IFMT
	return (kind == unix.S_IFREG || kind == unix.S_IFDIR || kind == unix.S_IFLNK) && !isMadeUp(fd)
}

func isMadeUp(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && (fs.Type == unix.PROC_SUPER_MAGIC || fs.Type == unix.SYSFS_MAGIC)
}

func (p *Packer) packFile(content state.Reader, size int64, header *tar.Header) error {
	header.Typeflag, header.Size = tar.TypeReg, size
	err := p.WriteHeader(header)
	for n := 0; err == nil && size > 0; size -= int64(n) {
		if n, err = content.Read(p.buffer[:min(size, bufferSize)]); err == io.EOF {
			return fmt.Errorf("%s shrank while it was being copied; try again", content.Path)
		} else if err != nil {
			return err
		}
		_, err = p.Write(p.buffer[:n])
	}
	return err
}

const bufferSize = 256 << 10

func (p *Packer) readXattrs(fd int) (map[string]string, error) {
	size, err := unix.Flistxattr(fd, nil)
	buffer := p.buffer[:64<<10] // the most that a list or a value can be
	if size > 0 {
		size, err = unix.Flistxattr(fd, buffer)
	}
	if size == 0 || err == unix.ENOTSUP || err == unix.ENOSYS {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	records := map[string]string{}
	for name := range strings.SplitSeq(string(buffer[:size-1]), "\x00") {
		if !portableXattr(name) {
			continue
		} else if n, err := unix.Fgetxattr(fd, name, buffer); err == nil {
			records[xattrRecord+name] = string(buffer[:n])
		} else if err != unix.ENODATA && err != unix.ENOTSUP && err != unix.EOVERFLOW { // the last: capabilities for another namespace
			return nil, err
		}
	}
	return records, nil
}

// portableXattr leaves out what belongs to the host's security module or to an overlay.
func portableXattr(name string) bool {
	return name == "security.capability" || strings.HasPrefix(name, "system.posix_acl_") ||
		strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.") && !strings.Contains(name, "=")
}
