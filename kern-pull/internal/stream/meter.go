package stream

import (
	"context"
	"io"
	"sync/atomic"
)

// Metered adds what is read to count, and ends the stream when ctx ends.
func Metered(ctx context.Context, source io.Reader, count *atomic.Int64) io.Reader {
	return &meter{ctx, source, count}
}

type meter struct {
	ctx    context.Context
	source io.Reader
	count  *atomic.Int64
}

func (m *meter) Read(p []byte) (int, error) {
	if m.ctx.Err() != nil {
		return 0, context.Cause(m.ctx)
	}
	n, err := m.source.Read(p)
	m.count.Add(int64(n))
	return n, err
}
