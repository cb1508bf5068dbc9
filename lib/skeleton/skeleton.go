// Package skeleton keeps the tar stream of a layer that kern has made, less the
// content of its files, which the layer's folder holds anyway. From the two it
// gives the stream back, byte for byte.
//
// A skeleton is a deflate stream of records. Each has bytes of the tar stream,
// then the path and the size of the file whose content follows them. Lengths and
// sizes are unsigned varints, and the last record has an empty path.
package skeleton

import (
	"bufio"
	"compress/flate"
	"encoding/binary"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A Writer takes the bytes of a tar stream that are no file's content.
type Writer struct {
	out     *flate.Writer
	pending []byte
}

// NewWriter writes a skeleton to out.
func NewWriter(out io.Writer) *Writer {
	compressor, _ := flate.NewWriter(out, flate.BestSpeed) // only a wrong level fails
	return &Writer{out: compressor}
}

// maxPending bounds the memory for a layer of nothing but folders and links.
const maxPending = 1 << 20

func (w *Writer) Write(p []byte) (int, error) {
	if w.pending = append(w.pending, p...); len(w.pending) > maxPending {
		return len(p), w.File(".", 0)
	}
	return len(p), nil
}

// File stands for the content of the file at a path in the layer's folder.
func (w *Writer) File(path string, size int64) error {
	record := append(binary.AppendUvarint(nil, uint64(len(w.pending))), w.pending...)
	record = append(binary.AppendUvarint(record, uint64(len(path))), path...)
	w.pending = w.pending[:0]
	_, err := w.out.Write(binary.AppendUvarint(record, uint64(size)))
	return err
}

// Close ends the skeleton.
func (w *Writer) Close() error {
	if err := w.File("", 0); err != nil {
		return err
	}
	return w.out.Close()
}

// Join writes the tar stream of a skeleton and its folder. The caller checks the digest.
func Join(out io.Writer, skeleton io.Reader, folder string) error {
	dir, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	records := bufio.NewReader(flate.NewReader(skeleton))
	buffered := bufio.NewWriterSize(struct{ io.Writer }{out}, 256<<10)
	for {
		path, size, err := nextRecord(buffered, records)
		if err != nil {
			return err
		} else if path == "" {
			return buffered.Flush()
		} else if size == 0 {
			continue
		}
		if err := copyContent(buffered, int(dir.Fd()), path, size); err != nil {
			return &os.PathError{Op: "read", Path: folder + "/" + path, Err: err}
		}
	}
}

// NewReader returns what Join would write. Closing it ends the work.
func NewReader(skeleton io.Reader, folder string) io.ReadCloser {
	content, out := io.Pipe()
	go func() { out.CloseWithError(Join(out, skeleton, folder)) }()
	return content
}

func nextRecord(out io.Writer, records *bufio.Reader) (path string, size int64, err error) {
	number := func() (n uint64) {
		if err == nil {
			n, err = binary.ReadUvarint(records)
		}
		return n
	}
	if length := number(); err == nil {
		_, err = io.CopyN(out, records, int64(length))
	}
	name := make([]byte, min(number(), unix.PathMax))
	if err == nil {
		_, err = io.ReadFull(records, name)
	}
	if size = int64(number()); err == io.EOF {
		err = fmt.Errorf("the layer's skeleton is cut short: %w", io.ErrUnexpectedEOF)
	}
	return string(name), size, err
}

func copyContent(out io.Writer, dir int, path string, size int64) error {
	how := unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(dir, path, &how)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	if _, err = io.CopyN(out, file, size); err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}
