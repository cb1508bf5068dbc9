package source

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/idmap"
	"kern/lib/tarcopy"
	"kern/lib/tree"
)

// Open opens a match that is a regular file.
func (m Match) Open() (*os.File, error) {
	fd, err := tree.OpenBeneath(m.Root.fd, m.Path, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: m.Path, Err: err}
	}
	return os.NewFile(uintptr(fd), m.Path), nil
}

// Pack writes a file under the name as, or what is in a folder below that name.
func (m Match) Pack(ctx context.Context, out tarcopy.Writer, as string) error {
	if m.Root.IsFolder {
		out = anonymous{out}
	}
	var source string // of the entry that is being written
	if m.Root.TrueOwner != nil {
		out = owned{out, func() (idmap.Owner, error) { return m.Root.TrueOwner("/" + source) }}
	}
	var skipped error
	packer := &tarcopy.Packer{Writer: out, Shallow: true, Skipped: func(name, why string) {
		skipped = fmt.Errorf("%s cannot be copied: %s", name, why)
	}}
	var pack func(node *Node, from, to string) error
	pack = func(node *Node, from, to string) error {
		if node != m.Node || !node.IsDir() {
			fd, err := tree.OpenBeneath(m.Root.fd, from, unix.O_PATH|unix.O_NOFOLLOW)
			if err != nil {
				return &fs.PathError{Op: "open", Path: from, Err: err}
			}
			source = from
			err = packer.PackOpened(fd, to)
			if unix.Close(fd); cmp.Or(err, skipped, ctx.Err()) != nil {
				return cmp.Or(err, skipped, context.Cause(ctx))
			}
		}
		for i := range node.Children {
			child := &node.Children[i]
			if err := pack(child, join(from, child.Name), join(to, child.Name)); err != nil {
				return err
			}
		}
		return nil
	}
	return pack(m.Node, m.Path, as)
}

// anonymous takes the host's users out of each entry.
type anonymous struct{ tarcopy.Writer }

func (a anonymous) WriteHeader(header *tar.Header) error {
	header.Uid, header.Gid = 0, 0
	maps.DeleteFunc(header.PAXRecords, func(key, _ string) bool { return strings.Contains(key, ".system.posix_acl_") })
	return a.Writer.WriteHeader(header)
}

// owned gives each entry the owner that it is told.
type owned struct {
	tarcopy.Writer
	owner func() (idmap.Owner, error)
}

func (o owned) WriteHeader(header *tar.Header) error {
	owner, err := o.owner()
	header.Uid, header.Gid = int(owner.UID), int(owner.GID)
	return cmp.Or(err, o.Writer.WriteHeader(header))
}

// WriteContent writes all that matters of a match, for a hash: everything but the times.
func (m Match) WriteContent(ctx context.Context, hash io.Writer) error {
	fmt.Fprintf(hash, "%q %t\n", m.Name, m.IsDir())
	return m.Pack(ctx, describer{hash}, ".")
}

type describer struct{ io.Writer }

func (d describer) WriteHeader(h *tar.Header) error {
	_, err := fmt.Fprintf(d, "%q %c %o %d %d %q %q %d\n", h.Name, h.Typeflag, h.Mode, h.Uid, h.Gid, h.Linkname, h.PAXRecords, h.Size)
	return err
}

// coarsestClock is the longest in which a file system's times may not tell two changes apart.
const coarsestClock = 2 * time.Second

// WriteIdentity writes what is sure to differ if the content of a match in a folder does, and
// reads no file. It is not settled if a file is so new that it could yet change unseen.
func (m Match) WriteIdentity(hash io.Writer, listed time.Time) (settled bool) {
	fmt.Fprintf(hash, "%q %q\n", m.Name, m.Path)
	var buffer []byte
	var newest int64
	var write func(node *Node)
	write = func(node *Node) {
		s := &node.Stat
		buffer = append(append(buffer, node.Name...), 0)
		numbers := []int64{int64(len(node.Children)), int64(s.Mode), int64(s.Dev), int64(s.Ino), s.Size, s.Mtim.Nano(), s.Ctim.Nano()}
		for _, number := range numbers {
			buffer = binary.LittleEndian.AppendUint64(buffer, uint64(number))
		}
		if newest = max(newest, s.Ctim.Nano()); len(buffer) > 32<<10 {
			hash.Write(buffer)
			buffer = buffer[:0]
		}
		for i := range node.Children {
			write(&node.Children[i])
		}
	}
	write(m.Node)
	hash.Write(buffer)
	return time.Unix(0, newest).Before(listed.Add(-coarsestClock))
}
