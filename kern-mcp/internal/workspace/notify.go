package workspace

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// A suspicion is what events have said of a name. Zero means only that it needs a look.
type suspicion uint8

const (
	written suspicion = 1 << iota
	replaced
)

const (
	replacing = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	// Closing is the only sign of a write through mmap.
	watchedEvents = replacing | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_EXCL_UNLINK
)

// A notifier turns inotify's events into suspects.
type notifier struct {
	fd      int // or -1, once the user's instances or watches have run out
	watched map[int]*folder
	buffer  []byte
}

func newNotifier() notifier {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		fd = -1
	}
	return notifier{fd: fd, watched: map[int]*folder{}, buffer: make([]byte, 64<<10)}
}

func (n *notifier) watch(dir int, f *folder) {
	if n.fd < 0 {
		return
	}
	watch, err := unix.InotifyAddWatch(n.fd, fdPath(dir), watchedEvents)
	switch {
	case err == unix.EACCES: // closed this very moment, which its parent's watch tells
		n.unwatch(f)
	case err != nil:
		unix.Close(n.fd)
		n.fd = -1
	case watch != f.watch:
		n.unwatch(f)
		if former := n.watched[watch]; former != nil { // the folder has been moved from there
			former.watch = 0
		}
		f.watch, n.watched[watch] = watch, f
	}
}

func (n *notifier) unwatch(f *folder) {
	if f.watch != 0 {
		_, _ = unix.InotifyRmWatch(n.fd, uint32(f.watch)) // it has gone already if the folder has
		delete(n.watched, f.watch)
		f.watch = 0
	}
}

// collect takes the waiting events, and reports whether they cannot be trusted to be all.
func (n *notifier) collect() (everything bool) {
	if n.fd < 0 || len(n.watched) == 0 {
		return true
	}
	// No more than are there now, or a busy box could keep this going.
	waiting, _ := unix.IoctlGetInt(n.fd, unix.TIOCINQ)
	for waiting > 0 {
		size, err := unix.Read(n.fd, n.buffer)
		if err != nil {
			return true
		}
		waiting -= size
		for events := n.buffer[:size]; len(events) > 0; {
			watch, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
			name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
			events, everything = events[end:], everything || mask&unix.IN_Q_OVERFLOW != 0
			if f := n.watched[int(watch)]; f != nil && len(name) > 0 {
				f.suspect(string(name), suspicionOf(mask))
			}
		}
	}
	return everything
}

func suspicionOf(mask uint32) suspicion {
	switch {
	case mask&replacing != 0:
		return replaced
	case mask&unix.IN_MODIFY != 0:
		return written
	}
	return 0
}

// suspect marks a name, and the way to it from the top.
func (f *folder) suspect(name string, why suspicion) {
	for ; f != nil; f, name, why = f.parent, f.name, 0 {
		if f.suspects == nil {
			f.suspects = map[string]suspicion{}
		}
		f.suspects[name] |= why
	}
}
