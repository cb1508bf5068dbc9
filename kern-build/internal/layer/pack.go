package layer

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/imageconfig"
	"kern/lib/imagename"
	"kern/lib/imagestore"
	"kern/lib/layerfs"
	"kern/lib/skeleton"
	"kern/lib/tarcopy"
)

// Add moves an upper folder, which nothing has mounted any more, into the store as
// the layer above a stack. There is none if the folder is empty.
func (s *Store) Add(upper string, below Stack, owners Owners) (*imagestore.Layer, error) {
	if err := cmp.Or(tidier{s, upper, s.Files(below)}.walk("/", true), s.inheritRoot(upper, below)); err != nil {
		return nil, err
	}
	if entries, err := os.ReadDir(upper); len(entries) == 0 {
		return nil, err
	}
	file, err := os.OpenFile(upper+".skeleton", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	blob, stream := newMeter(), newMeter()
	buffered := bufio.NewWriter(io.MultiWriter(file, blob))
	err = pack(upper, stream, skeleton.NewWriter(buffered), s.restore(owners, upper, below))
	if err := cmp.Or(err, buffered.Flush(), file.Close()); err != nil {
		return nil, fmt.Errorf("making the layer: %w", err)
	}
	layer := imagestore.Layer{Skeleton: true, Blob: blob.digest(), Size: blob.size, DiffID: stream.digest(), DiffSize: stream.size}
	layer.Folder = imageconfig.Folder(imageconfig.ChainID(below.ChainID(), layer.DiffID))
	return &layer, s.AddLayer(layer, s.Space.Key(), upper, file.Name())
}

// pack writes the folder's tar stream, and all of it but the files' content to bones too.
func pack(folder string, stream io.Writer, bones *skeleton.Writer, adjust func(*tar.Header) error) error {
	a := &archive{stream: stream, both: io.MultiWriter(stream, bones), bones: bones, adjust: adjust}
	a.tar = tar.NewWriter(&a.out)
	packer := tarcopy.Packer{Writer: a, Xattrs: belongsInLayer, Skipped: a.writeDeletion} // a tidy folder has no socket
	err := packer.Pack(unix.AT_FDCWD, folder, ".")
	return cmp.Or(a.err, err, a.endFile(), a.tar.Close(), bones.Close())
}

// What a box sets under overlayfs's own prefix is stored under a longer one.
const overlayXattrs, escapedXattrs = "user.overlay.", "user.overlay.overlay."

func belongsInLayer(xattr string) bool {
	if strings.HasPrefix(xattr, overlayXattrs) {
		return xattr == layerfs.OpaqueXattr || strings.HasPrefix(xattr, escapedXattrs)
	}
	return xattr != "security.selinux" && xattr != "system.nfs4_acl"
}

// An archive turns the entries of an upper folder into those of a layer.
type archive struct {
	tar          *tar.Writer
	out          struct{ io.Writer } // one of the next two
	stream, both io.Writer
	bones        *skeleton.Writer
	adjust       func(*tar.Header) error
	last         *tar.Header
	err          error // of a deletion
}

func (a *archive) WriteHeader(header *tar.Header) error {
	if header.Name == "./" {
		return nil
	} else if header.Name = header.Name[len("./"):]; header.Typeflag == tar.TypeLink {
		header.Linkname = header.Linkname[len("./"):]
	}
	header.Format, header.ModTime = tar.FormatUnknown, header.ModTime.Truncate(time.Second)
	opaque, xattrs := false, header.PAXRecords
	header.PAXRecords = make(map[string]string, len(xattrs))
	for key, value := range xattrs {
		if rest, escaped := strings.CutPrefix(key, tarcopy.XattrRecord+escapedXattrs); escaped {
			key = tarcopy.XattrRecord + overlayXattrs + rest
		} else if key == tarcopy.XattrRecord+layerfs.OpaqueXattr {
			opaque = value == "y" && header.Typeflag == tar.TypeDir
			continue
		}
		if value != "" { // which to tar means that there is none
			header.PAXRecords[key] = value
		}
	}
	if err := a.add(header); err != nil || !opaque {
		return err
	}
	return a.add(&tar.Header{Name: header.Name + ".wh..wh..opq"})
}

func (a *archive) writeDeletion(name, _ string) {
	a.err = cmp.Or(a.err, a.add(&tar.Header{Name: path.Join(path.Dir(name), ".wh."+path.Base(name))}))
}

func (a *archive) add(header *tar.Header) error {
	err := cmp.Or(a.endFile(), a.adjust(header), a.tar.WriteHeader(header))
	a.last, a.out.Writer = header, a.stream
	return err
}

func (a *archive) Write(content []byte) (int, error) { return a.tar.Write(content) }

func (a *archive) endFile() error {
	if a.out.Writer = a.both; a.last == nil || a.last.Size == 0 {
		return nil
	}
	return a.bones.File(a.last.Name, a.last.Size)
}

// A meter takes the digest and the size of a stream.
type meter struct {
	hash hash.Hash
	size int64
}

func newMeter() *meter { return &meter{hash: sha256.New()} }

func (m *meter) Write(p []byte) (int, error) {
	m.size += int64(len(p))
	return m.hash.Write(p)
}

func (m *meter) digest() string { return fmt.Sprintf("%s%x", imagename.DigestPrefix, m.hash.Sum(nil)) }
