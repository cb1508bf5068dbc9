package tarcopy

import (
	"archive/tar"
	"cmp"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

func times(header *tar.Header) []unix.Timespec {
	modified := unix.Timespec{Sec: header.ModTime.Unix(), Nsec: int64(header.ModTime.Nanosecond())}
	return []unix.Timespec{{Nsec: unix.UTIME_OMIT}, modified}
}

// owner returns -1 for what stays as it is.
func (u *Unpacker) owner(header *tar.Header) (uid, gid int) {
	if u.Faithful {
		return header.Uid, header.Gid
	} else if u.Owner != nil {
		return int(u.Owner.UID), int(u.Owner.GID)
	}
	return -1, -1
}

func (u *Unpacker) chown(dir int, name string, header *tar.Header) error {
	uid, gid := u.owner(header)
	if uid == -1 && gid == -1 {
		return nil
	}
	if err := unix.Fchownat(dir, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH); err != unix.EINVAL {
		return err
	}
	return nil // an owner that is not mapped is flattened, as in an image
}

func (u *Unpacker) setAttributes(fd int, header *tar.Header) error {
	mode := uint32(header.Mode) & 0o7777
	if !u.Faithful { // with another owner, these would give away that one's rights
		mode &^= unix.S_ISUID | unix.S_ISGID
	}
	var is unix.Stat_t
	if uid, gid := u.owner(header); len(header.PAXRecords) == 0 && unix.Fstat(fd, &is) == nil && is.Mode&0o7777 == mode &&
		(uid == -1 || uid == int(is.Uid)) && (gid == -1 || gid == int(is.Gid)) {
		return file(fd).setTimes(times(header)) // as for most files, and each change costs far more than the look
	}
	if err := u.chown(fd, "", header); err != nil {
		return err
	}
	for key, value := range header.PAXRecords {
		name, isXattr := strings.CutPrefix(key, xattrRecord)
		if isXattr && portableXattr(name) && (u.Faithful || strings.HasPrefix(name, "user.")) {
			if err := unix.Fsetxattr(fd, name, []byte(value), 0); err != nil && err != unix.ENOTSUP {
				return fmt.Errorf("attribute %s: %w", name, err)
			}
		}
	}
	return cmp.Or(unix.Fchmod(fd, mode), file(fd).setTimes(times(header)))
}
