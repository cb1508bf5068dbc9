package main

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"kern/kern-build/internal/builder"
	"kern/kern-build/internal/layer"
	"kern/lib/decompress"
	"kern/lib/tarcopy"
)

const (
	stdinName   = "-"
	imageScheme = "docker-image://"
)

// inputs are the files of the user's that a build reads. Their paths are
// absolute, since the builder works in a folder of the store.
type inputs struct {
	filePath, contextPath string
	fileName              string // as the user knows it
	folders               map[string]string

	stdin   io.Reader // if it has the Dockerfile
	archive io.Reader // if stdin has the context

	withheld map[[2]uint64]func(path string)
	notice   func(format string, args ...any)
}

func openInputs(o *options, b *builder.Builder) (in *inputs, err error) {
	in = &inputs{fileName: o.file, folders: map[string]string{}, withheld: map[[2]uint64]func(string){}, notice: b.Display.Notice}
	b.Secrets, b.Named = map[string]string{}, map[string]builder.NamedContext{}
	for _, text := range o.secrets {
		id, content, err := in.readSecret(text)
		if err != nil {
			return nil, fmt.Errorf("--secret %s: %w", text, err)
		}
		b.Secrets[id] = content
	}
	for _, text := range o.contexts {
		name, value, _ := strings.Cut(text, "=")
		if ref, isImage := strings.CutPrefix(value, imageScheme); name == "" || ref == "" || strings.Contains(ref, "://") {
			return nil, fmt.Errorf("--build-context %s: write NAME=FOLDER or NAME=%sIMAGE", text, imageScheme)
		} else if isImage {
			b.Named[builder.ContextName(name)] = builder.NamedContext{Image: ref}
		} else if in.folders[builder.ContextName(name)], err = filepath.Abs(value); err != nil {
			return nil, err
		}
	}
	switch {
	case strings.Contains(o.context, "://") || strings.HasPrefix(o.context, "git@"):
		return nil, fmt.Errorf("the context %s is not a folder; clone or download it first", o.context)
	case o.context == stdinName:
		return in, in.sniffStdin()
	case o.file == stdinName:
		in.stdin, in.filePath, in.fileName = os.Stdin, stdinName, "Dockerfile"
	case o.file != "":
		in.filePath, err = filepath.Abs(o.file)
	}
	var contextErr error
	in.contextPath, contextErr = filepath.Abs(o.context)
	return in, cmp.Or(err, contextErr)
}

// sniffStdin tells an archive from a Dockerfile.
func (in *inputs) sniffStdin() error {
	in.contextPath, in.filePath = stdinName, stdinName
	content, _, err := decompress.NewReader(os.Stdin)
	if err != nil {
		return fmt.Errorf("reading stdin: %w", err)
	}
	buffered := bufio.NewReader(content)
	start, _ := buffered.Peek(512)
	switch isArchive := len(start) == 512 && bytes.HasPrefix(start[257:], []byte("ustar")); {
	case in.fileName == stdinName || in.fileName != "" && !isArchive:
		return errors.New("stdin is the context, so it must be a tar archive, and -f a path in it")
	case isArchive:
		in.archive = buffered
	default:
		in.stdin, in.fileName, in.contextPath = buffered, "Dockerfile", ""
	}
	return nil
}

// unpack makes a folder of the archive on stdin.
func (in *inputs) unpack(ctx context.Context, store *layer.Store) (err error) {
	if in.contextPath, err = store.TempDir(); err != nil {
		return err
	}
	dir, err := os.Open(in.contextPath)
	if err != nil {
		return err
	}
	defer dir.Close()
	unpacker := tarcopy.Unpacker{Adjust: func(*tar.Header) (bool, error) { return true, context.Cause(ctx) }}
	if err := unpacker.Unpack(int(dir.Fd()), in.archive); err != nil {
		return fmt.Errorf("the archive on stdin: %w", err)
	}
	if in.filePath = ""; in.fileName != "" {
		in.filePath = filepath.Join(in.contextPath, filepath.Join("/", in.fileName))
	}
	return nil
}
