package tarcopy

import (
	"archive/tar"
	"cmp"
	"io"
)

// Copy unpacks into dir what pack writes, on another core. It returns once pack has.
func (u *Unpacker) Copy(dir int, pack func(Writer) error) error {
	full, stopped := make(chan []piece, 2), make(chan struct{})
	from := &receiver{full: full}
	go func() {
		defer close(full)
		to := &sender{full: full, stopped: stopped}
		err := pack(to)
		from.end = cmp.Or(err, to.send(), io.EOF)
	}()
	err := u.unpackAll(dir, from)
	close(stopped)
	for range full {
	}
	return err
}

// A piece is an entry's header, or some of its content. They pass from thread to
// thread as they are, since to encode and parse a header takes as long as to make a small file.
type piece struct {
	header  *tar.Header
	content []byte
}

const piecesAtOnce = 256

type sender struct {
	full    chan<- []piece
	stopped <-chan struct{}
	pieces  []piece
	size    int
}

func (s *sender) WriteHeader(header *tar.Header) error { return s.add(piece{header: header}) }

func (s *sender) Write(p []byte) (int, error) {
	return len(p), s.add(piece{content: append([]byte(nil), p...)})
}

func (s *sender) add(p piece) error {
	s.pieces, s.size = append(s.pieces, p), s.size+len(p.content)
	if len(s.pieces) < piecesAtOnce && s.size < bufferSize {
		return nil
	}
	return s.send()
}

func (s *sender) send() error {
	select {
	case <-s.stopped:
		return io.ErrClosedPipe
	case s.full <- s.pieces:
		s.pieces, s.size = nil, 0
		return nil
	}
}

type receiver struct {
	full   <-chan []piece
	end    error // set before full is closed
	pieces []piece
}

// peek returns the next piece, or why there is none.
func (r *receiver) peek() (*piece, error) {
	for open := true; len(r.pieces) == 0; {
		if r.pieces, open = <-r.full; !open {
			return nil, r.end
		}
	}
	return &r.pieces[0], nil
}

func (r *receiver) Next() (*tar.Header, error) {
	for {
		next, err := r.peek()
		if err != nil {
			return nil, err
		} else if r.pieces = r.pieces[1:]; next.header != nil {
			return next.header, nil
		}
	}
}

func (r *receiver) Read(p []byte) (int, error) {
	next, err := r.peek()
	if err != nil {
		return 0, err
	} else if next.header != nil {
		return 0, io.EOF
	}
	n := copy(p, next.content)
	if next.content = next.content[n:]; len(next.content) == 0 {
		r.pieces = r.pieces[1:]
	}
	return n, nil
}
