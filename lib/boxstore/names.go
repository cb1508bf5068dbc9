package boxstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/state"
)

// A name is a symbolic link to an id. A box that will not be kept only borrows
// its name, through a second link that counts while it is alive. So however that
// box ends, the name leads to the stopped one again with nothing to restore.
const borrowedSuffix = "~"

func (s Store) nameLink(name string) string { return string(s.State) + "/" + namesDir + "/" + name }

// OwnNameLink is the link that ClaimName made for a box, or empty if the box has only its id.
func (s Store) OwnNameLink(spec *boxspec.Spec) string {
	switch {
	case spec.Name == spec.ID:
		return ""
	case spec.Durable():
		return s.nameLink(spec.Name)
	}
	return s.nameLink(spec.Name + borrowedSuffix)
}

func linkedID(link string) (id string) {
	id, _ = os.Readlink(link)
	return id
}

// claimant is the id of the box that has claimed a name, if any.
func (s Store) claimant(name string) string {
	if id := linkedID(s.nameLink(name + borrowedSuffix)); id != "" && isAlive(s.State.Path(ScratchDir, id)) {
		return id
	}
	return linkedID(s.nameLink(name))
}

// resolve is the id that a name or a whole id stands for. No name can hide an id.
func (s Store) resolve(ref string) string {
	if len(ref) == boxspec.IDLength && s.has(ref) {
		return ref
	}
	return s.claimant(ref)
}

func (s Store) has(id string) bool {
	return unix.Access(s.State.Path(DurableDir, id), unix.F_OK) != unix.ENOENT || isAlive(s.State.Path(ScratchDir, id))
}

// ClaimName gives a new box its name, unless a live box has it. It returns the
// id of the stopped box that had it, if any.
func (s Store) ClaimName(spec *boxspec.Spec) (previous string, err error) {
	if spec.Name == spec.ID {
		return "", nil
	}
	err = s.withNames(func() error {
		previous = s.claimant(spec.Name)
		if previous != "" && (isAlive(s.State.Path(DurableDir, previous)) || isAlive(s.State.Path(ScratchDir, previous))) {
			return fmt.Errorf("the name %s belongs to the running box %s; stop that box, or choose another name", spec.Name, previous)
		}
		if previous != "" && unix.Access(s.State.Path(DurableDir, previous, SpecFile), unix.F_OK) != nil {
			previous = ""
		}
		return s.link(s.OwnNameLink(spec), spec.ID)
	})
	return previous, err
}

// ReleaseName takes its name from a box, unless another has it by now, and gives it to heir, if any.
func (s Store) ReleaseName(spec *boxspec.Spec, heir string) error {
	link := s.OwnNameLink(spec)
	if link == "" {
		return nil
	}
	return s.withNames(func() error {
		switch id := linkedID(link); {
		case id != spec.ID && id != "":
			return nil
		case heir == "" || !spec.Durable(): // a box that lent its name still has its own link
			return os.RemoveAll(link)
		}
		return s.link(link, heir)
	})
}

func (s Store) link(link, id string) error {
	err := os.Symlink(id, link)
	if os.IsExist(err) { // replaced at one stroke, so that a crash leaves it with one box or the other
		draft := s.nameLink(".new")
		os.Remove(draft)
		if err = os.Symlink(id, draft); err == nil {
			err = os.Rename(draft, link)
		}
	}
	return err
}

func (s Store) withNames(change func() error) error {
	dir := s.State.Path(namesDir)
	release, err := state.Lock(dir, unix.LOCK_EX)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(dir, 0o700) == nil {
		release, err = state.Lock(dir, unix.LOCK_EX)
	}
	if err != nil {
		return err
	}
	defer release()
	return change()
}
