package unpack

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"kern/lib/layerfs"
)

// holeSize is the unit in which a sparse file's zeros are skipped.
const holeSize = 4096

var hole [holeSize]byte

// create makes an entry that is neither a folder nor a hard link. Regular
// files are most of any image, and umoci takes several times as long over them.
func (l *Layer) create(name string, header *tar.Header, content io.Reader) error {
	if header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeGNUSparse {
		return l.delegate(name, *header)
	}
	var fd int
	err := l.replacing(name, func() (err error) {
		fd, err = unix.Openat2(int(l.rootDir.Fd()), name[1:], &unix.OpenHow{
			Flags:   unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC,
			Mode:    0o600,
			Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
		})
		return err
	})
	if err != nil {
		return err
	}
	if err = l.writeContent(fd, header, content); err == nil {
		err = setFileAttributes(fd, header)
	}
	return errors.Join(err, unix.Close(fd))
}

func (l *Layer) writeContent(fd int, header *tar.Header, content io.Reader) error {
	write := writeAt
	if header.Typeflag == tar.TypeGNUSparse {
		if err := unix.Ftruncate(fd, header.Size); err != nil {
			return err
		}
		write = writeSparselyAt
	}
	for offset := int64(0); offset < header.Size; {
		n, err := io.ReadFull(content, l.buffer[:min(int64(len(l.buffer)), header.Size-offset)])
		if err == nil {
			err = write(fd, l.buffer[:n], offset)
		}
		if err != nil {
			return err
		}
		offset += int64(n)
	}
	return nil
}

func writeAt(fd int, data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := unix.Pwrite(fd, data, offset)
		if err != nil {
			return err
		}
		data, offset = data[n:], offset+int64(n)
	}
	return nil
}

func writeSparselyAt(fd int, data []byte, offset int64) error {
	for start := 0; start < len(data); start += holeSize {
		if block := data[start:min(start+holeSize, len(data))]; !bytes.Equal(block, hole[:len(block)]) {
			if err := writeAt(fd, block, offset+int64(start)); err != nil {
				return err
			}
		}
	}
	return nil
}

// setFileAttributes changes the owner first, which clears set-id bits and capabilities.
func setFileAttributes(fd int, header *tar.Header) error {
	if err := unix.Fchown(fd, header.Uid, header.Gid); err != nil {
		return err
	}
	if err := unix.Fchmod(fd, uint32(header.Mode)); err != nil {
		return err
	}
	for name, value := range *xattrs(header) {
		if err := unix.Fsetxattr(fd, xattrOnDisk(name), []byte(value), 0); err != nil {
			return fmt.Errorf("setting %s: %v", name, err)
		}
	}
	modified := unix.Timespec{Sec: header.ModTime.Unix(), Nsec: int64(header.ModTime.Nanosecond())}
	return futimens(fd, &[2]unix.Timespec{modified, modified})
}

func (l *Layer) makeHardLink(name, target string) error {
	target = path.Clean("/" + target)
	dir, err := l.resolve(path.Dir(target))
	if err != nil {
		return err
	}
	target = path.Join(dir, path.Base(target))
	source := l.root + target
	if kind := l.ownKind(target); kind == 0 {
		entry, err := l.inherited(target)
		if err != nil {
			return err
		} else if entry == nil || entry.IsDir() {
			return fmt.Errorf("it is a hard link to %.200q, which is not a file of the image", target)
		}
		if source, err = l.borrow(entry, target); err != nil {
			return err
		}
	} else if kind == unix.S_IFDIR {
		return fmt.Errorf("it is a hard link to the folder %.200q", target)
	} else if target == name {
		return nil
	}
	return l.link(source, name)
}

func (l *Layer) link(source, name string) error {
	if err := l.makeRoom(name); err != nil {
		return err
	}
	return l.replacing(name, func() error { return unix.Linkat(unix.AT_FDCWD, source, int(l.rootDir.Fd()), name[1:], 0) })
}

// borrow copies a lower file to scratch. Linking to the file itself would change
// it in every image that shares the lower layer.
func (l *Layer) borrow(entry *layerfs.Entry, name string) (string, error) {
	if copied, ok := l.borrowed[name]; ok {
		return copied, nil
	}
	header, err := headerOf(entry, name)
	if err != nil {
		return "", err
	}
	content, err := openContent(entry, name)
	if err != nil {
		return "", err
	}
	defer content.Close()
	copies, err := New(l.scratch, "", l.host, nothingBelow)
	if err != nil {
		return "", err
	}
	defer copies.Close()
	number := "/" + strconv.Itoa(len(l.borrowed))
	l.borrowed[name] = l.scratch + number
	return l.borrowed[name], copies.create(number, header, content)
}

// keepLinked makes a borrowed file's own name a link to the copy, if the name is still there.
func (l *Layer) keepLinked(name string) error {
	if entry, err := l.inherited(name); entry == nil || l.ownKind(name) != 0 {
		return err
	}
	return l.link(l.borrowed[name], name)
}

// openContent reads a regular file of a finished layer. Any other kind is empty.
func openContent(entry *layerfs.Entry, name string) (io.ReadCloser, error) {
	if entry.Stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return io.NopCloser(bytes.NewReader(nil)), nil
	}
	return os.Open(entry.Layer + name)
}
