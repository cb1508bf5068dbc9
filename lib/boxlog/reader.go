package boxlog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sort"
	"time"

	"kern/lib/state"
)

const bufferSize = 32 << 10

// A Reader reads a log from a position on, and can be asked again as the log grows.
type Reader struct {
	dir     string
	segment *segment // nil before the first
	offset  int64

	// Missed is set when rotation has dropped a part before it was read.
	Missed bool
}

// A segment stays readable after rotation has deleted it.
type segment struct {
	number      int
	data, index *os.File
}

// NewReader returns a reader at the start of the log in a box's folder.
func NewReader(boxDir string) *Reader { return &Reader{dir: boxDir + "/" + Dir} }

// openSegment returns nil for one that does not exist.
func openSegment(dir string, number int) (*segment, error) {
	s := &segment{number: number}
	var err error
	if s.data, err = state.OpenFile(dataPath(dir, number)); err == nil {
		if s.index, err = state.OpenFile(indexPath(dir, number)); err == nil {
			return s, nil
		}
		s.data.Close()
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return nil, err
}

// sizes asks for the data's first, so that every byte counted has its entry.
func (s *segment) sizes() (data int64, entries int, err error) {
	data, dataErr := s.data.Seek(0, io.SeekEnd)
	index, indexErr := s.index.Seek(0, io.SeekEnd)
	return data, int(index / entrySize), errors.Join(dataErr, indexErr)
}

// search returns the first of the entries for which after is true.
func (s *segment) search(entries int, after func(entry) bool) (i int, found entry) {
	read := func(i int) entry {
		var raw [entrySize]byte
		_, _ = s.index.ReadAt(raw[:], int64(i)*entrySize) // Read meets the same error, and reports it
		return decodeEntry(raw[:])
	}
	i = sort.Search(entries, func(i int) bool { return after(read(i)) })
	return i, read(i)
}

func (r *Reader) moveTo(s *segment, offset int64) {
	if r.segment != nil {
		r.segment.data.Close()
		r.segment.index.Close()
	}
	r.segment, r.offset = s, offset
}

// Seek goes to the later of the last lines lines and the time since. A negative count means all.
func (r *Reader) Seek(lines int, since time.Time) error {
	numbers, err := segments(r.dir)
	if err != nil {
		return err
	}
	atEnd := true
	for _, number := range slices.Backward(numbers) {
		s, err := openSegment(r.dir, number)
		if s == nil {
			return err
		}
		size, entries, err := s.sizes()
		if err != nil {
			return err
		}
		r.moveTo(s, 0)
		first, found := s.search(entries, func(e entry) bool { return since.IsZero() || !e.time().Before(since) })
		if first == entries && first > 0 {
			r.offset = size
		} else if first > 0 {
			r.offset = min(size, int64(found.Offset))
		}
		if lines >= 0 {
			// The newline that ends the log starts no line.
			if atEnd && size > 0 && lines > 0 {
				size, atEnd = size-1, false
			}
			if r.offset, lines, err = linesBack(s.data, r.offset, max(size, r.offset), lines); lines == 0 || err != nil {
				return err
			}
		}
		if first > 0 {
			break
		}
	}
	return nil
}

// linesBack goes back from end over so many newlines, but not before floor.
func linesBack(data *os.File, floor, end int64, lines int) (offset int64, remaining int, err error) {
	for buffer := make([]byte, 4096); lines > 0 && end > floor; {
		start := max(floor, end-int64(len(buffer)))
		block := buffer[:end-start]
		if _, err := data.ReadAt(block, start); err != nil {
			return 0, 0, err
		}
		for i := bytes.LastIndexByte(block, '\n'); i >= 0; i = bytes.LastIndexByte(block[:i], '\n') {
			if lines--; lines == 0 {
				return start + int64(i) + 1, 0, nil
			}
		}
		if end = start; len(buffer) < bufferSize {
			buffer = make([]byte, bufferSize)
		}
	}
	return end, lines, nil
}

// An Emit takes a stretch of output, which is valid only during the call.
type Emit func(stream Stream, at time.Time, output []byte) error

// Read emits everything from the position to the present end.
func (r *Reader) Read(emit Emit) error {
	for {
		// Looked for first: once a newer segment exists, this one has stopped growing.
		next, err := r.nextSegment()
		if err != nil {
			return err
		}
		if r.segment != nil {
			if err := r.readSegment(emit); err != nil {
				return err
			}
		}
		if next == nil {
			return nil
		}
		r.Missed = r.Missed || r.segment != nil && next.number != r.segment.number+1
		r.moveTo(next, 0)
	}
}

func (r *Reader) nextSegment() (*segment, error) {
	numbers, err := segments(r.dir)
	for _, number := range numbers {
		if r.segment == nil || number > r.segment.number {
			if s, err := openSegment(r.dir, number); s != nil || err != nil {
				return s, err
			}
		}
	}
	return nil, err
}

func (r *Reader) readSegment(emit Emit) error {
	s := r.segment
	size, entries, err := s.sizes()
	if err != nil || r.offset >= size {
		return err
	}
	after, _ := s.search(entries, func(e entry) bool { return int64(e.Offset) > r.offset })
	first := int64(max(0, after-1)) * entrySize
	index := buffered(s.index, first, int64(entries)*entrySize)
	data := buffered(s.data, r.offset, size)

	current := entry{Stream: Stdout} // for bytes whose entry a power cut has lost
	for raw := make([]byte, entrySize); r.offset < size; {
		next, end := current, size
		if _, err := io.ReadFull(index, raw); err == nil {
			next = decodeEntry(raw)
			end = min(size, int64(next.Offset))
		} else if err != io.EOF {
			return err
		}
		for r.offset < end {
			if _, err := data.Peek(1); err != nil {
				return err
			}
			output, _ := data.Peek(int(min(end-r.offset, int64(data.Buffered()))))
			if err := emit(current.Stream, current.time(), output); err != nil {
				return err
			}
			_, _ = data.Discard(len(output)) // buffered already
			r.offset += int64(len(output))
		}
		current = next
	}
	return nil
}

func buffered(file *os.File, from, to int64) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(file, from, to-from), int(min(to-from, 8*bufferSize)))
}
