package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/moby/patternmatcher/ignorefile"
	"golang.org/x/sys/unix"

	"kern/kern-build/internal/builder"
	"kern/kern-build/internal/dockerfile"
	"kern/kern-build/internal/source"
	"kern/lib/tree"
)

// open opens a file for the build's own reading. An archive's links must not lead to the host's files.
func (in *inputs) open(path string) (*os.File, error) {
	if in.archive == nil || !strings.HasPrefix(path, in.contextPath) {
		return os.Open(path)
	}
	dir, err := os.Open(in.contextPath)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	fd, err := tree.OpenInRoot(int(dir.Fd()), path[len(in.contextPath):], unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path[len(in.contextPath)+1:], Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// openFirst opens the first of the paths that exists, if any does.
func (in *inputs) openFirst(paths ...string) (*os.File, error) {
	for _, path := range paths {
		if file, err := in.open(path); !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
	}
	return nil, nil
}

// read gives the builder its Dockerfile and its contexts.
func (in *inputs) read(b *builder.Builder) (err error) {
	var stat unix.Stat_t
	if unix.Stat(string(b.Store.State), &stat) == nil {
		in.withhold(&stat, "it is kern's own state")
	}
	if in.contextPath != "" {
		if err := unix.Stat(in.contextPath+"/.", &stat); err != nil {
			return fmt.Errorf("the context %s: %w; name a folder, and a Dockerfile with -f", in.contextPath, err)
		}
	}
	if b.File, err = in.readDockerfile(); err != nil {
		return err
	}
	for name, dir := range in.folders {
		folder, err := in.openFolder("the context "+name, dir, filepath.Join(dir, ".dockerignore"))
		if b.Named[name] = (builder.NamedContext{Folder: folder}); err != nil {
			return err
		}
	}
	if in.contextPath != "" {
		lists := []string{in.filePath + ".dockerignore", filepath.Join(in.contextPath, ".dockerignore"), filepath.Join(in.contextPath, ".containerignore")}
		if strings.HasPrefix(filepath.Base(in.filePath), "Containerfile") {
			lists[1], lists[2] = lists[2], lists[1]
		}
		b.Context, err = in.openFolder("the context", in.contextPath, lists...)
	}
	return err
}

func (in *inputs) readDockerfile() (*dockerfile.File, error) {
	if in.stdin != nil {
		return dockerfile.Read(in.fileName, in.stdin)
	}
	var file *os.File
	var err error
	if in.filePath != "" {
		file, err = in.open(in.filePath)
	} else if file, err = in.openFirst(in.contextPath+"/Dockerfile", in.contextPath+"/Containerfile", in.contextPath+"/dockerfile"); file == nil && err == nil {
		err = errors.New("the context has no Dockerfile and no Containerfile; name one with -f")
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	in.filePath = file.Name()
	return dockerfile.Read(cmp.Or(in.fileName, filepath.Base(file.Name())), file)
}

// openFolder leaves out what the first of the lists that exists names.
func (in *inputs) openFolder(name, dir string, lists ...string) (*source.Root, error) {
	list, err := in.openFirst(lists...)
	var ignore *source.Filter
	if list != nil {
		defer list.Close()
		ignore, err = readIgnored(list)
	}
	if err != nil {
		return nil, err
	}
	root, err := source.OpenFolder(name, dir, ignore)
	if err == nil {
		root.Withheld = in.isWithheld
	}
	return root, err
}

func readIgnored(list *os.File) (*source.Filter, error) {
	name := filepath.Base(list.Name())
	text, err := dockerfile.ReadText(name, list)
	if err != nil {
		return nil, err
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
	var filter *source.Filter
	if err == nil {
		filter, err = source.NewFilter(patterns)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return filter, nil
}

// withhold keeps a file out of every context, and says so once if one has it.
func (in *inputs) withhold(stat *unix.Stat_t, why string) {
	var told sync.Once
	in.withheld[[2]uint64{stat.Dev, stat.Ino}] = func(path string) {
		told.Do(func() { in.notice("%s is left out of the context, since %s", path, why) })
	}
}

func (in *inputs) isWithheld(path string, stat *unix.Stat_t) bool {
	tell, withheld := in.withheld[[2]uint64{stat.Dev, stat.Ino}]
	if withheld {
		tell(path)
	}
	return withheld
}
