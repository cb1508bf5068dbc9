// Package decompress reads the compressed formats in which layers and archives come.
package decompress

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// A Compression is the format of a stream.
type Compression string

// The formats that Docker reads. The OCI media types use the same words.
const (
	None  Compression = ""
	Gzip  Compression = "gzip"
	Zstd  Compression = "zstd"
	Bzip2 Compression = "bzip2"
	Xz    Compression = "xz"
)

// MagicSize is how much of a stream Detect needs.
const MagicSize = 10

// maxZstdWindow is what zstd itself accepts without being asked for more memory.
const maxZstdWindow = 128 << 20

// Detect goes by a stream's first bytes, since media types are often wrong.
func Detect(start []byte) Compression {
	has := func(offset int, magic string) bool {
		return len(start) >= offset && bytes.HasPrefix(start[offset:], []byte(magic))
	}
	switch {
	case has(0, "\x1f\x8b\x08"):
		return Gzip
	case has(0, "\x28\xb5\x2f\xfd"), has(1, "\x2a\x4d\x18") && start[0]&0xf0 == 0x50: // a frame, or a skippable one
		return Zstd
	case has(0, "BZh") && has(4, "1AY&SY"):
		return Bzip2
	case has(0, "\xfd7zXZ\x00"):
		return Xz
	}
	return None
}

// NewReader returns the content of a stream in any of the formats.
func NewReader(compressed io.Reader) (io.Reader, Compression, error) {
	buffered := bufio.NewReaderSize(compressed, 128<<10)
	start, err := buffered.Peek(MagicSize)
	if err != nil && err != io.EOF {
		return nil, None, err
	}
	format := Detect(start)
	var content io.Reader
	switch format {
	case Gzip:
		content, err = gzip.NewReader(buffered)
	case Zstd:
		// With a concurrency of one it starts no goroutine, and so needs no closing.
		content, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	case Xz:
		content, err = xz.NewReader(buffered)
	case Bzip2:
		content = bzip2.NewReader(buffered)
	default:
		content, err = buffered, nil
	}
	return content, format, err
}
