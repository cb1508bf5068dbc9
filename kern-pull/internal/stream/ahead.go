// Package stream holds the readers from which a layer's pipeline is made.
package stream

import (
	"context"
	"io"
)

const (
	chunkSize = 512 << 10
	// chunksAhead rides out a run of small files, which are slow to write and quick to inflate.
	chunksAhead = 24
)

type chunk struct {
	data []byte
	err  error
}

type ahead struct {
	ctx     context.Context
	full    chan chunk
	spare   chan []byte
	current chunk
	offset  int
}

// Ahead reads source on another goroutine, until its end or that of ctx, so that
// producing a stream and consuming it overlap.
func Ahead(ctx context.Context, source io.Reader) io.Reader {
	a := &ahead{ctx: ctx, full: make(chan chunk, chunksAhead), spare: make(chan []byte, chunksAhead+2)}
	go func() {
		for err := error(nil); err == nil; {
			var buffer []byte
			select {
			case buffer = <-a.spare:
			default:
				buffer = make([]byte, chunkSize)
			}
			// Not io.ReadFull, which makes a short last chunk look like a truncated source.
			filled := 0
			for n := 0; filled < len(buffer) && err == nil; filled += n {
				n, err = source.Read(buffer[filled:])
			}
			select {
			case a.full <- chunk{buffer[:filled], err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return a
}

func (a *ahead) Read(p []byte) (int, error) {
	if err := a.advance(); err != nil {
		return 0, err
	}
	n := copy(p, a.current.data[a.offset:])
	a.offset += n
	return n, nil
}

// WriteTo spares io.Copy a copy, and makes its writes large.
func (a *ahead) WriteTo(out io.Writer) (written int64, err error) {
	for err = a.advance(); err == nil; err = a.advance() {
		n, err := out.Write(a.current.data[a.offset:])
		a.offset += n
		if written += int64(n); err != nil {
			return written, err
		}
	}
	if err == io.EOF {
		return written, nil
	}
	return written, err
}

// advance waits until the current chunk has something left to read.
func (a *ahead) advance() error {
	for a.offset == len(a.current.data) {
		if a.current.err != nil {
			return a.current.err
		}
		if a.current.data != nil {
			a.spare <- a.current.data
		}
		a.offset = 0
		select {
		case a.current = <-a.full:
		case <-a.ctx.Done():
			a.current = chunk{err: context.Cause(a.ctx)}
		}
	}
	return nil
}
