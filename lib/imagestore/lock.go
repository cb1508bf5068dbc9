package imagestore

import (
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func wholeFile(kind int16) *unix.Flock_t { return &unix.Flock_t{Type: kind} }

// openLocked opens a file and takes an OFD lock, which lasts until the file is closed.
func openLocked(path string, flags, command int, lock *unix.Flock_t) (*os.File, error) {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.FcntlFlock(uintptr(fd), command, lock)
	}
	if err != nil {
		unix.Close(fd)
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// tryLock takes the whole file for this process alone, or fails with EAGAIN.
func tryLock(path string, flags int) (*os.File, error) {
	return openLocked(path, unix.O_RDWR|flags, unix.F_OFD_SETLK, wholeFile(unix.F_WRLCK))
}

func (s Store) lockByte(offset int64) (*os.File, error) {
	lock := &unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	return openLocked(s.dir.Path("images", "lock"), unix.O_RDWR|unix.O_CREAT, unix.F_OFD_SETLKW, lock)
}

// exclusively runs change while no other writer changes the store. Downloading,
// unpacking and deleting files all happen outside it.
func (s Store) exclusively(change func() error) error {
	lock, err := s.lockByte(0)
	if err != nil {
		return err
	}
	defer lock.Close()
	return change()
}

// lockImage makes writers of one image take turns, so that only the first does the work.
func (s Store) lockImage(id string) (*os.File, error) {
	offset, err := strconv.ParseInt(ShortID(id), 16, 64)
	if err != nil {
		return nil, err
	}
	return s.lockByte(1 + offset)
}
