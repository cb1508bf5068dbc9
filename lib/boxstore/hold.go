package boxstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/state"
)

// A Hold is the right to run a box. The box is alive for as long as any process has StatusFD.
type Hold struct {
	Store Store
	Dir   string

	StatusFD int
	// FolderFD has a flock that lasts until the box's files are unmounted, which is after the box has ended.
	FolderFD int
}

// Dir is the folder of the box with this spec.
func (s Store) Dir(spec *boxspec.Spec) string {
	if spec.Durable() {
		return s.State.Path(DurableDir, spec.ID)
	}
	return s.State.Path(ScratchDir, spec.ID)
}

// Create makes the folder of a new box, which is starting but not yet listed.
// If folderFD is not 0, that is the lock on a folder which is in place already.
func (s Store) Create(spec *boxspec.Spec, folderFD int) (*Hold, error) {
	h := &Hold{Store: s, Dir: s.Dir(spec), FolderFD: folderFD}
	var err error
	if folderFD == 0 {
		if err = unix.Mkdir(h.Dir, 0o700); err == unix.ENOENT {
			err = os.MkdirAll(h.Dir, 0o700)
		}
		if err == nil {
			h.FolderFD, err = state.OpenLocked(h.Dir, unix.LOCK_EX)
		}
	}
	if err == nil {
		h.StatusFD, err = unix.Openat(h.FolderFD, StatusFile, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	}
	if err == nil {
		_, err = lock(h.StatusFD, unix.F_OFD_SETLKW, unix.F_WRLCK, aliveByte, 2)
	}
	if err != nil {
		os.RemoveAll(h.Dir)
		return nil, fmt.Errorf("cannot create the box in %s: %w", filepath.Dir(h.Dir), err)
	}
	return h, nil
}

// Publish lists the box.
func (h *Hold) Publish(spec *boxspec.Spec) error {
	content, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	content = append(content, '\n')
	if path := h.Dir + "/" + SpecFile; spec.Durable() {
		err = errors.Join(state.WriteFile(path, content), state.SyncDir(filepath.Dir(h.Dir)))
	} else { // where a partial file counts as none
		err = os.WriteFile(path, content, 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot record the box: %w", err)
	}
	return nil
}

// Write records the box's status. Those who wait for the box to start go on once it is past that.
func (h *Hold) Write(status Status) error {
	block, err := encodeStatus(status)
	if err == nil {
		_, err = unix.Pwrite(h.StatusFD, block, 0)
	}
	if err == nil && status.State != Starting {
		_, err = lock(h.StatusFD, unix.F_OFD_SETLK, unix.F_UNLCK, startingByte, 1)
	}
	if err != nil {
		return fmt.Errorf("cannot record the box's status in %s: %w", h.Dir, err)
	}
	return nil
}

// Release ends the box's life. The status is made durable afterwards, so that nobody waits for the disk.
func (h *Hold) Release() {
	_, _ = lock(h.StatusFD, unix.F_OFD_SETLK, unix.F_UNLCK, aliveByte, 2) // exiting does so too
	_ = unix.Fdatasync(h.StatusFD)                                        // failing, the box reads as killed after a power cut
}

// Discard removes a box that has never run.
func (h *Hold) Discard() {
	if dir, err := h.Store.condemn(h.Dir); err == nil {
		os.RemoveAll(dir) // what only the box's users can delete is left to its keeper
	}
}

// Close lets go of the box at once.
func (h *Hold) Close() {
	unix.Close(h.StatusFD)
	unix.Close(h.FolderFD)
}

func (s Store) condemn(dir string) (string, error) { return s.Condemn(dir, filepath.Base(dir)) }

// Condemn moves a folder among the scratch ones, where whoever comes next deletes it.
func (s Store) Condemn(dir, name string) (string, error) {
	condemned := s.State.Path(ScratchDir, name)
	if condemned == dir {
		return dir, nil
	}
	err := os.MkdirAll(filepath.Dir(condemned), 0o700)
	if err == nil {
		err = os.Rename(dir, condemned)
	}
	return condemned, err
}

// ErrAlive is wrapped by the error for a box that must be stopped first.
var ErrAlive = errors.New("running")

// readerPatience is how often Revive looks whether kern wait, cp or rm has let go.
// Blocking on the lock instead could mean waiting out a whole run of another's.
const readerPatience = 2 * time.Millisecond

// Revive takes hold of a stopped box, to start it again.
func (b *Box) Revive() (*Hold, error) {
	h := &Hold{Store: b.Store, Dir: b.Dir}
	var err error
	if h.StatusFD, err = unix.Open(b.Path(StatusFile), unix.O_RDWR|unix.O_CLOEXEC, 0); err != nil {
		return nil, b.vanished(err)
	}
	for {
		if _, err = lock(h.StatusFD, unix.F_OFD_SETLK, unix.F_WRLCK, aliveByte, 2); err != unix.EAGAIN {
			break
		}
		// A supervisor that has recorded its exit is about to let go.
		if err = b.Refresh(); err == nil && b.Status.Alive() {
			err = fmt.Errorf("box %s is %w", b.Name, ErrAlive)
		}
		if err != nil {
			break
		}
		time.Sleep(readerPatience)
	}
	if err == nil {
		err = h.Write(Status{State: Starting})
	}
	if err == nil {
		h.FolderFD, err = state.OpenLocked(b.Dir, unix.LOCK_EX)
	}
	if err != nil {
		unix.Close(h.StatusFD)
		return nil, b.vanished(err)
	}
	return h, nil
}

func (b *Box) vanished(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s has just been removed", ErrNotFound, b.Name)
	}
	return err
}

// Pin keeps a stopped box from being started until Close, and waits for its
// files to be unmounted. It returns the locked folder.
func (b *Box) Pin() (folderFD int, err error) {
	if err := b.excludeSupervisors(); err != nil {
		return -1, err
	}
	if folderFD, err = state.OpenLocked(b.Dir, unix.LOCK_EX); err != nil {
		return -1, b.vanished(err)
	}
	// The keeper of a box that is not kept deletes it before letting go.
	if err := unix.Faccessat(folderFD, SpecFile, unix.F_OK, 0); err != nil {
		unix.Close(folderFD)
		return -1, b.vanished(err)
	}
	return folderFD, nil
}

func (b *Box) excludeSupervisors() error {
	for {
		if _, err := lock(b.statusFD, unix.F_OFD_SETLK, unix.F_RDLCK, aliveByte, 1); err != unix.EAGAIN {
			return err
		}
		if err := b.Refresh(); err != nil {
			return err
		} else if b.Status.Alive() {
			return fmt.Errorf("box %s is %w", b.Name, ErrAlive)
		}
		time.Sleep(readerPatience)
	}
}

// Remove takes a stopped box out of the store, and returns the folder that is left for Reclaim.
func (b *Box) Remove() (string, error) {
	if err := b.excludeSupervisors(); err != nil {
		return "", err
	}
	dir, err := b.Store.condemn(b.Dir)
	if err != nil {
		return "", b.vanished(err)
	}
	return dir, b.Store.ReleaseName(&b.Spec, "")
}

// RemoveDamaged is Remove for a box that cannot be read.
func (s Store) RemoveDamaged(damage *DamageError) (string, error) {
	if isAlive(damage.Dir) {
		return "", fmt.Errorf("the box in %s is %w; end its kern-init first", damage.Dir, ErrAlive)
	}
	return s.condemn(damage.Dir)
}

func isAlive(dir string) bool {
	fd, err := unix.Open(dir+"/"+StatusFile, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	alive, _ := supervised(fd)
	return alive
}
