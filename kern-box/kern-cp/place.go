package main

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/sandbox"
)

// A place is a path on the host or in a box.
type place struct {
	path string
	root int // the box's root folder, or onHost
}

const onHost = -1

// parsePlace splits BOX:PATH. As in Docker, a host path with a colon must start with / or a dot.
func parsePlace(text string) (box string, p place) {
	box, inBox, found := strings.Cut(text, ":")
	if !found || box == "" || strings.ContainsAny(box[:1], "/.") {
		return "", place{text, onHost}
	}
	return box, place{inBox, onHost}
}

func (p place) isStream() bool { return p.root == onHost && p.path == "-" }

func (p place) open(name string, flags uint64) (fd int, err error) {
	where := "in the box"
	if p.root != onHost {
		fd, err = sandbox.OpenIn(p.root, name, flags)
	} else {
		where = "on the host"
		fd, err = unix.Open(name, unix.O_PATH|unix.O_CLOEXEC|int(flags), 0)
	}
	if err != nil {
		return -1, fmt.Errorf("%s %s: %w", name, where, err)
	}
	return fd, nil
}

func (p place) failed(err error) error {
	if err != nil {
		return fmt.Errorf("copying to %s: %w", p.path, err)
	}
	return nil
}

// openDestination returns the folder to copy into and, unless the path is that folder, the name to give the copy.
func (p place) openDestination(forFolder bool) (dir int, name string, err error) {
	dir, err = p.open(p.path, unix.O_DIRECTORY)
	absent := errors.Is(err, unix.ENOENT) && (forFolder || !strings.HasSuffix(p.path, "/"))
	if !absent && (!errors.Is(err, unix.ENOTDIR) || strings.HasSuffix(p.path, "/")) {
		return dir, "", err
	}
	// As root, replacing a link such as /dev/stdout would harm the host.
	if file, err := p.open(p.path, 0); err == nil && kind(file) != unix.S_IFREG || p.root == onHost && path.Dir(p.path) == "/dev" {
		return -1, "", fmt.Errorf("%s is a device, a socket or a pipe; name a file or a folder, or - for a tar stream", p.path)
	}
	// A link on the host is replaced and not followed, since an earlier copy may have brought it from a box.
	target, link := strings.TrimRight(p.path, "/"), make([]byte, unix.PathMax)
	for range maxLinks {
		parent, name := path.Split(target)
		if dir, err = p.open(cmp.Or(parent, "."), unix.O_DIRECTORY); err != nil {
			return -1, "", err
		}
		n, err := unix.Readlinkat(dir, name, link)
		if err != nil || p.root == onHost {
			return dir, name, nil
		}
		if target = string(link[:n]); !path.IsAbs(target) {
			target = parent + target
		}
	}
	return -1, "", fmt.Errorf("%s in the box: %w", p.path, unix.ELOOP)
}

const maxLinks = 40

func kind(fd int) uint32 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat) // of a descriptor that is open
	return stat.Mode & unix.S_IFMT
}

// isWithin reports whether dir is ancestor or lies below it, as it can through a volume.
func isWithin(dir, ancestor int) bool {
	var want, here, last unix.Stat_t
	_ = unix.Fstat(ancestor, &want)
	for up := "."; unix.Fstatat(dir, up, &here, 0) == nil && (here.Dev != last.Dev || here.Ino != last.Ino); up, last = up+"/..", here {
		if here.Dev == want.Dev && here.Ino == want.Ino {
			return true
		}
	}
	return false
}
