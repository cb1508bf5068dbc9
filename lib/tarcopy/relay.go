package tarcopy

import (
	"archive/tar"
	"cmp"
	"io"
)

// An entryReader gives entries as a *tar.Reader does.
type entryReader interface {
	Next() (*tar.Header, error)
	io.Reader
}

// relayEntries gives read what pack writes on another thread, and returns once both have. It makes
// no tar stream, since to encode and parse a header takes as long as to make a small file.
func relayEntries(pack func(Writer) error, read func(entryReader) error) error {
	r := &relay{full: make(chan *batch, batches), empty: make(chan *batch, batches), filling: new(batch), reading: new(batch)}
	for range batches - 2 {
		r.empty <- new(batch)
	}
	go func() {
		defer close(r.full)
		r.end = cmp.Or(pack(r), io.EOF)
		r.full <- r.filling
	}()
	err := read(r)
	close(r.empty)
	for range r.full {
	}
	return err
}

const batches, batchPieces = 4, 256

type batch struct {
	pieces  []piece
	content []byte // of all of them
}

// A piece is an entry's header, or some of its content.
type piece struct {
	header  *tar.Header
	content []byte
}

type relay struct {
	full, empty      chan *batch
	filling, reading *batch
	unread           []piece // of the batch that is being read
	end              error   // set before full is closed
}

func (r *relay) WriteHeader(header *tar.Header) error { return r.add(piece{header: header}) }

func (r *relay) Write(p []byte) (int, error) {
	b := r.filling
	b.content = append(b.content, p...)
	return len(p), r.add(piece{content: b.content[len(b.content)-len(p):]})
}

func (r *relay) add(p piece) error {
	b := r.filling
	if b.pieces = append(b.pieces, p); len(b.pieces) < batchPieces && len(b.content) < bufferSize {
		return nil
	}
	next, open := <-r.empty
	if !open {
		return io.ErrClosedPipe
	}
	r.filling, next.pieces, next.content = next, next.pieces[:0], next.content[:0]
	r.full <- b
	return nil
}

// peek returns the next piece, or why there is none.
func (r *relay) peek() (*piece, error) {
	for len(r.unread) == 0 {
		next, open := <-r.full
		if !open {
			return nil, r.end
		}
		r.empty <- r.reading
		r.reading, r.unread = next, next.pieces
	}
	return &r.unread[0], nil
}

func (r *relay) Next() (*tar.Header, error) {
	for {
		next, err := r.peek()
		if err != nil {
			return nil, err
		} else if r.unread = r.unread[1:]; next.header != nil {
			return next.header, nil
		}
	}
}

func (r *relay) Read(p []byte) (int, error) {
	next, err := r.peek()
	if err != nil {
		return 0, err
	} else if next.header != nil {
		return 0, io.EOF
	}
	n := copy(p, next.content)
	if next.content = next.content[n:]; len(next.content) == 0 {
		r.unread = r.unread[1:]
	}
	return n, nil
}
