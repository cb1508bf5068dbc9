package imagestore

import (
	"os"

	"golang.org/x/sys/unix"
)

// The reserve is room that the store sets aside, because even removing an image
// takes a little, and a full disk is when users do that. The first file holds the
// blocks, and each holds one of the inodes that a removal has in use at once.
var reserveFiles = [...]string{"reserve", "reserve.1", "reserve.2", "reserve.3", "reserve.4"}

const reserveSize = 1 << 20

// ReleaseReserve frees that room until a writer is next closed.
func (s Store) ReleaseReserve() {
	for _, name := range reserveFiles {
		os.Remove(s.dir.Path("images", name))
	}
}

// keepReserve does nothing if there is no room; the next writer tries again.
func (s Store) keepReserve() {
	for i, name := range reserveFiles {
		if fd, err := unix.Open(s.dir.Path("images", name), unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600); err == nil {
			if i == 0 {
				unix.Fallocate(fd, 0, 0, reserveSize)
			}
			unix.Close(fd)
		}
	}
}
