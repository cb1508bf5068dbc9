package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/klauspost/pgzip"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"kern/kern-pull/internal/outgoing"
	"kern/kern-pull/internal/stream"
	"kern/lib/decompress"
)

// These two decide the bytes, and so the digest of every image that kern has
// built. The number of processors does not.
const (
	level     = 2
	blockSize = 1 << 20
)

// compress writes the layer's tar stream to file as gzip, which every client reads.
func (u *upload) compress(ctx context.Context, file *os.File) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	u.bar.Start("compressing", u.Size)
	content, _, err := decompress.NewReader(stream.Metered(ctx, u.Unchecked(ctx), &u.bar.Count))
	if err != nil {
		return fmt.Errorf("reading layer %s: %w", u.bar.Label, err)
	}
	hash := digest.SHA256.Digester()
	compressor, _ := pgzip.NewWriterLevel(io.MultiWriter(file, hash.Hash()), level) // only a wrong level fails
	if err := compressor.SetConcurrency(blockSize, min(2*runtime.GOMAXPROCS(0), 32)); err != nil {
		return err
	}
	_, err = io.Copy(compressor, outgoing.Checked(ctx, content, u.DiffID()))
	if err = cmp.Or(err, compressor.Close()); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("compressing layer %s: %w; free some space, for instance with 'kern rmi'", u.bar.Label, err)
	} else if err != nil {
		return err
	}
	u.blob = hash.Digest()
	u.size, err = file.Seek(0, io.SeekCurrent)
	return err
}
