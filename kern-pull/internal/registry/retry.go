package registry

import (
	"context"
	"io"
	"time"
)

const (
	attempts   = 5
	firstPause = 200 * time.Millisecond

	// patience is how long a registry may stay silent.
	patience = time.Minute
)

// retry calls try until it succeeds, fails for good or has had its attempts.
func retry(ctx context.Context, try func() error) error {
	for attempt := 1; ; attempt++ {
		err := try()
		if err == nil || attempt == attempts || !transient(err) {
			return err
		}
		select {
		case <-time.After(firstPause << (attempt - 1)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// A download is the body of a blob that outlasts failed connections.
// containers/image resumes some by itself; after any other, the blob is
// requested again and what has been delivered is skipped.
type download struct {
	ctx     context.Context
	open    func(context.Context) (io.ReadCloser, error)
	explain func(error) error

	body      io.ReadCloser // nil between connections
	hangUp    context.CancelFunc
	delivered int64
	skip      int64
}

func (d *download) Read(p []byte) (n int, err error) {
	var ended error
	err = retry(d.ctx, func() (err error) {
		if n, err = d.read(p); err == io.EOF {
			ended, err = io.EOF, nil
		} else if err != nil {
			d.Close()
			n = 0
		}
		return err
	})
	if err != nil {
		return 0, d.explain(err)
	}
	d.delivered += int64(n)
	return n, ended
}

func (d *download) read(p []byte) (n int, err error) {
	var ctx context.Context
	if d.body == nil {
		ctx, d.hangUp = context.WithCancel(d.ctx)
	}
	silence := time.AfterFunc(patience, d.hangUp)
	defer func() {
		if !silence.Stop() {
			err = context.DeadlineExceeded
		}
	}()
	if d.body == nil {
		if d.body, err = d.open(ctx); err != nil {
			return 0, err
		}
		d.skip = d.delivered
	}
	for ; d.skip > 0; silence.Reset(patience) {
		n, err := d.body.Read(p[:min(int64(len(p)), d.skip)])
		if d.skip -= int64(n); err != nil {
			return 0, err
		}
	}
	return d.body.Read(p)
}

func (d *download) Close() error {
	if d.body != nil {
		d.body.Close()
		d.body = nil
	}
	if d.hangUp != nil {
		d.hangUp()
	}
	return nil
}
