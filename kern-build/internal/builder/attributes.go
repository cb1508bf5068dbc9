package builder

import (
	"archive/tar"
	"cmp"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	mode "github.com/tonistiigi/dchapes-mode"
	"golang.org/x/sys/unix"

	"kern/lib/boxroot"
	"kern/lib/idmap"
)

// attributes are those that --chown and --chmod give.
type attributes struct {
	owner    *idmap.Owner
	modeText string
	mode     mode.Set
}

func (s *stage) parseAttributes(chown, chmod string) (a attributes, err error) {
	if a.modeText = chmod; chmod != "" {
		if a.mode, err = mode.ParseWithUmask(chmod, 0); err != nil {
			return a, fmt.Errorf("--chmod=%s: write a mode such as 755 or u=rwX,go=rX", chmod)
		}
	}
	if chown != "" {
		a.owner, err = s.findOwner(chown)
	}
	return a, wrap(err, "--chown=%s", chown)
}

// findOwner is for files, where a number with no group stands for both.
func (s *stage) findOwner(who string) (*idmap.Owner, error) {
	if _, err := strconv.ParseUint(who, 10, 32); err == nil {
		who += ":" + who
	}
	account, err := s.findAccount(strings.TrimSuffix(who, ":"))
	return &account.Owner, err
}

func (s *stage) findAccount(who string) (boxroot.Account, error) {
	account, err := (&boxroot.Root{Files: s.Store.Files(s.image.Layers)}).LookupUser(who)
	return account, cmp.Or(err, s.checkOwner(account.Owner))
}

// checkOwner lets any owner pass for a caller with no range, whose layers record what its files cannot have.
func (b *Builder) checkOwner(owner idmap.Owner) error {
	if b.Store.Space.Contains(owner) {
		return nil
	} else if !b.Store.Space.Single() {
		return fmt.Errorf("the ids %s are beyond your subordinate range; widen it in /etc/subuid and /etc/subgid", owner)
	}
	b.noteFlattened()
	return nil
}

// specialBits pairs the bits of a file's mode that Go numbers in its own way.
var specialBits = map[int64]fs.FileMode{unix.S_ISUID: fs.ModeSetuid, unix.S_ISGID: fs.ModeSetgid, unix.S_ISVTX: fs.ModeSticky}

func (a attributes) apply(header *tar.Header) {
	if a.owner != nil {
		header.Uid, header.Gid = int(a.owner.UID), int(a.owner.GID)
	}
	if a.modeText == "" || header.Typeflag == tar.TypeSymlink {
		return
	}
	changed := a.mode.Apply(header.FileInfo().Mode())
	header.Mode = int64(changed.Perm())
	for bit, goBit := range specialBits {
		if changed&goBit != 0 {
			header.Mode |= bit
		}
	}
}
