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
	"sync"

	"github.com/apex/log"
	"github.com/apex/log/handlers/discard"
	umoci "github.com/opencontainers/umoci/oci/layer"

	"kern/lib/imageconfig"
	"kern/lib/imagename"
	"kern/lib/imagestore"
	"kern/lib/skeleton"
)

// umoci logs the errors that it also returns.
var silenceUmoci = sync.OnceFunc(func() { log.SetHandler(discard.Default) })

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
	defer s.KeepFlushing()()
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
	silenceUmoci()
	generated := umoci.GenerateInsertLayer(folder, ".", false, &umoci.RepackOptions{OnDiskFormat: umoci.OverlayfsRootfs{UserXattr: true}})
	defer generated.Close()
	both := io.MultiWriter(stream, bones)
	out := &struct{ io.Writer }{both}
	entries, packed, buffer := tar.NewReader(generated), tar.NewWriter(out), make([]byte, 256<<10)
	for {
		header, err := entries.Next()
		if err == io.EOF {
			// umoci ends the archive even after an error, which comes next.
			_, err = io.Copy(io.Discard, generated)
			return cmp.Or(err, packed.Close(), bones.Close())
		} else if err != nil {
			return err
		} else if header.Name == "." {
			continue
		}
		header.Format = tar.FormatUnknown
		if err := cmp.Or(adjust(header), packed.WriteHeader(header)); err != nil {
			return err
		} else if header.Size == 0 {
			continue
		}
		out.Writer = stream
		_, err = io.CopyBuffer(packed, entries, buffer)
		out.Writer = both
		if err := cmp.Or(err, bones.File(header.Name, header.Size)); err != nil {
			return err
		}
	}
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
