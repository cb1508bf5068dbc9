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

// nameLink is the path of the symbolic link whose target is the id of the box with this name.
func (s Store) nameLink(name string) string { return string(s.State) + "/" + namesDir + "/" + name }

// OwnNameLink is the link that ClaimName made for a box, or empty if the box has only its id.
func (s Store) OwnNameLink(spec *boxspec.Spec) string {
	if spec.Name == spec.ID {
		return ""
	}
	return s.nameLink(spec.Name)
}

func (s Store) owner(name string) (id string) {
	id, _ = os.Readlink(s.nameLink(name))
	return id
}

// ClaimName gives a new box its name, unless a live box has it. It returns the
// id of the stopped box that had it, if any.
func (s Store) ClaimName(spec *boxspec.Spec) (previous string, err error) {
	if spec.Name == spec.ID {
		return "", nil
	}
	err = s.withNames(func() error {
		previous = s.owner(spec.Name)
		if previous != "" && (isAlive(s.State.Path(DurableDir, previous)) || isAlive(s.State.Path(ScratchDir, previous))) {
			return fmt.Errorf("the name %s belongs to the running box %s; stop that box, or choose another name", spec.Name, previous)
		}
		if previous != "" && unix.Access(s.State.Path(DurableDir, previous, SpecFile), unix.F_OK) != nil {
			previous = ""
		}
		return s.link(spec.Name, spec.ID)
	})
	return previous, err
}

// ReleaseName takes the name from the box id, unless another has it by now, and gives it to heir, if any.
func (s Store) ReleaseName(name, id, heir string) error {
	if name == id {
		return nil
	}
	return s.withNames(func() error {
		switch {
		case s.owner(name) != id && (s.owner(name) != "" || heir == ""):
			return nil
		case heir == "":
			return os.Remove(s.nameLink(name))
		}
		return s.link(name, heir)
	})
}

func (s Store) link(name, id string) error {
	err := os.Symlink(id, s.nameLink(name))
	if os.IsExist(err) { // replaced at one stroke, so that a crash leaves it with one box or the other
		draft := s.nameLink(".new")
		os.Remove(draft)
		if err = os.Symlink(id, draft); err == nil {
			err = os.Rename(draft, s.nameLink(name))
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
