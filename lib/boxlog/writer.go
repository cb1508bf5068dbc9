package boxlog

import (
	"cmp"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/step"
)

// A Writer appends to a log. Its descriptors keep their numbers through rotation, for PlanRescue.
type Writer struct {
	dir         string
	limits      boxspec.LogLimits
	data, index int

	segment             int
	dataSize, indexSize int64
}

// OpenWriter goes on with the log in a box's folder.
func OpenWriter(boxDir string, limits boxspec.LogLimits) (*Writer, error) {
	w := &Writer{dir: boxDir + "/" + Dir, limits: limits, data: -1, index: -1}
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return nil, err
	}
	numbers, err := segments(w.dir)
	if err != nil {
		return nil, err
	}
	last := 1
	if len(numbers) > 0 {
		last = numbers[len(numbers)-1]
	}
	if err := w.open(last); err != nil {
		return nil, err
	}
	return w, w.trimIndex()
}

// open makes the index first, since it is the data file that makes a segment exist.
func (w *Writer) open(segment int) error {
	index, err := os.OpenFile(indexPath(w.dir, segment), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer index.Close()
	data, err := os.OpenFile(dataPath(w.dir, segment), os.O_WRONLY|os.O_CREATE, 0o600) // splice refuses O_APPEND
	if err != nil {
		return err
	}
	defer data.Close()
	var dataErr, indexErr error
	w.segment = segment
	w.dataSize, dataErr = data.Seek(0, io.SeekEnd)
	w.indexSize, indexErr = index.Seek(0, io.SeekEnd)
	return errors.Join(dataErr, indexErr, moveOnto(&w.index, index), moveOnto(&w.data, data))
}

func moveOnto(fd *int, file *os.File) (err error) {
	if *fd < 0 {
		*fd, err = unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		return err
	}
	return unix.Dup3(int(file.Fd()), *fd, unix.O_CLOEXEC)
}

// trimIndex drops a torn entry, and those whose bytes a power cut has lost.
func (w *Writer) trimIndex() error {
	var raw [entrySize]byte
	for w.indexSize -= w.indexSize % entrySize; w.indexSize > 0; w.indexSize -= entrySize {
		if _, err := unix.Pread(w.index, raw[:], w.indexSize-entrySize); err != nil {
			return err
		}
		if last := decodeEntry(raw[:]); last.Stream != 0 && int64(last.Offset) < w.dataSize {
			break
		}
	}
	return unix.Ftruncate(w.index, w.indexSize)
}

// begin announces that the next bytes are of stream.
func (w *Writer) begin(stream Stream) error {
	if w.dataSize+w.indexSize >= w.limits.FileSize {
		if err := w.rotate(); err != nil {
			return err
		}
	}
	now := time.Now()
	raw := entry{now.Unix(), int64(now.Nanosecond()), int32(w.dataSize), stream}.encode()
	if n, err := unix.Write(w.index, raw[:]); n != entrySize {
		return cmp.Or(w.trimIndex(), err, error(unix.ENOSPC))
	}
	w.indexSize += entrySize
	return nil
}

func (w *Writer) rotate() error {
	if err := w.open(w.segment + 1); err != nil {
		return err
	}
	numbers, err := segments(w.dir)
	for _, old := range numbers[:max(0, len(numbers)-w.limits.Files)] {
		err = errors.Join(err, os.Remove(dataPath(w.dir, old)), os.Remove(indexPath(w.dir, old)))
	}
	return err
}

const mostInAPipe = 16 << 20

// Splice logs what a pipe holds now.
func (w *Writer) Splice(pipe int, stream Stream) error {
	if err := w.begin(stream); err != nil {
		return err
	}
	n, err := unix.Splice(pipe, nil, w.data, nil, mostInAPipe, unix.SPLICE_F_NONBLOCK)
	w.dataSize += max(0, n)
	if err == unix.EAGAIN || err == unix.EINTR {
		return nil
	}
	return err
}

// Write logs what was read from a terminal.
func (w *Writer) Write(output []byte) (written int, err error) {
	for err = w.begin(Stdout); err == nil && written < len(output); {
		var n int
		n, err = unix.Write(w.data, output[written:])
		written, w.dataSize = written+max(0, n), w.dataSize+int64(max(0, n))
	}
	return written, err
}

// PlanRescue adds steps that log what a pipe holds, for the keeper to run if the supervisor is killed.
func (w *Writer) PlanRescue(l *step.List, pipe int, stream Stream) {
	last := &entry{Stream: stream} // in memory as it is on disk
	l.Add("", unix.SYS_CLOCK_GETTIME, unix.CLOCK_REALTIME, last)
	l.Add("", unix.SYS_LSEEK, w.data, 0, io.SeekEnd).Into((*step.Slot)(&last.Offset))
	l.Add("", unix.SYS_WRITE, w.index, last, entrySize).Tolerate(unix.ENOSPC, unix.EDQUOT, unix.EIO).Skipping(1)
	l.Add("", unix.SYS_SPLICE, pipe, 0, w.data, 0, mostInAPipe, unix.SPLICE_F_NONBLOCK).Tolerate(unix.EAGAIN, unix.ENOSPC, unix.EDQUOT)
}
