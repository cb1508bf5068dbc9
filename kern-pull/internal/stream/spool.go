package stream

import (
	"cmp"
	"io"
	"os"
	"sync"
)

// A Spool is a file that can be read while it is still being written, so that a
// slow reader never holds up a download.
type Spool struct {
	file *os.File

	mu      sync.Mutex
	changed sync.Cond
	size    int64
	end     error // io.EOF once the file is complete
}

// NewSpool wraps an empty file that is open for reading and writing.
func NewSpool(file *os.File) *Spool {
	s := &Spool{file: file}
	s.changed.L = &s.mu
	return s
}

func (s *Spool) Write(p []byte) (int, error) {
	n, err := s.file.Write(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size += int64(n)
	s.changed.Broadcast()
	return n, err
}

// End marks the file as complete or, given an error, as failed.
func (s *Spool) End(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end = cmp.Or(err, io.EOF)
	s.changed.Broadcast()
}

// Wait blocks until End, and returns its error.
func (s *Spool) Wait() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.end == nil {
		s.changed.Wait()
	}
	if s.end == io.EOF {
		return nil
	}
	return s.end
}

// ReadAt blocks until the range has been written, or until End.
func (s *Spool) ReadAt(p []byte, offset int64) (int, error) {
	s.mu.Lock()
	for s.end == nil && s.size < offset+int64(len(p)) {
		s.changed.Wait()
	}
	end := s.end
	s.mu.Unlock()
	if end != nil && end != io.EOF {
		return 0, end
	}
	return s.file.ReadAt(p, offset)
}
