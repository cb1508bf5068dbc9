// Package volume owns the format of volumes in the state directory.
package volume

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/state"
)

// Dir holds a folder for each volume: in the state directory or, for the
// anonymous volumes of a box that is thrown away, in that box's folder.
const Dir = "volumes"

// Files of a volume's folder.
const (
	DataDir    = "data"
	FilledFile = "filled" // the volume has been seen with content, so no image fills it
	recordFile = "volume.json"
)

// ErrNotFound is wrapped by the error for a volume that does not exist.
var ErrNotFound = errors.New("no such volume")

// A Volume is the record of one.
type Volume struct {
	Name      string            `json:"name"`
	Created   time.Time         `json:"created"`
	Anonymous bool              `json:"anonymous"`
	Labels    map[string]string `json:"labels"`
}

// Folder is the folder of the volume that a box mounts.
func Folder(dir state.Dir, spec *boxspec.Spec, mount boxspec.Mount) string {
	if mount.Anonymous && !spec.Durable() {
		return dir.Path(boxstore.ScratchDir, spec.ID, Dir, mount.Volume)
	}
	return dir.Path(Dir, mount.Volume)
}

// Prepare creates the volumes that a new box lacks. None can be removed until
// release, which must follow the publishing of the box.
func Prepare(dir state.Dir, spec *boxspec.Spec) (release func(), err error) {
	if !slices.ContainsFunc(spec.Mounts, func(m boxspec.Mount) bool { return m.Volume != "" }) {
		return func() {}, nil
	}
	if release, err = lock(dir, unix.LOCK_SH); err != nil {
		return nil, err
	}
	for _, mount := range spec.Mounts {
		if mount.Volume == "" {
			continue
		}
		if folder := Folder(dir, spec, mount); mount.Anonymous && !spec.Durable() {
			err = makeData(folder)
		} else {
			err = Create(dir, Volume{Name: mount.Volume, Anonymous: mount.Anonymous})
		}
		if err != nil {
			release()
			return nil, err
		}
	}
	return release, nil
}

func lock(dir state.Dir, how int) (release func(), err error) {
	if err := os.MkdirAll(dir.Path(Dir), 0o700); err != nil {
		return nil, err
	}
	return state.Lock(dir.Path(Dir), how)
}

func makeData(folder string) error {
	data := filepath.Join(folder, DataDir)
	return errors.Join(os.MkdirAll(data, 0o700), os.Chmod(data, 0o755)) // whatever the umask
}

// Create creates a volume, unless it exists.
func Create(dir state.Dir, v Volume) error {
	folder := dir.Path(Dir, v.Name)
	if unix.Access(folder, unix.F_OK) == nil {
		return nil
	}
	// A draft among the scratch folders is reclaimed if this is killed.
	draft, err := boxstore.Store{State: dir}.Create(&boxspec.Spec{ID: boxspec.NewID()}, 0)
	if err != nil {
		return fmt.Errorf("volume %s: %w", v.Name, err)
	}
	defer draft.Close()
	defer draft.Discard()
	v.Created = time.Now().UTC()
	record, err := json.Marshal(v)
	made := filepath.Join(draft.Dir, Dir)
	if err = errors.Join(err, os.MkdirAll(dir.Path(Dir), 0o700), makeData(made)); err == nil {
		err = state.WriteFile(filepath.Join(made, recordFile), append(record, '\n'))
	}
	if err == nil {
		if err = unix.Renameat2(unix.AT_FDCWD, made, unix.AT_FDCWD, folder, unix.RENAME_NOREPLACE); err == nil || err == unix.EEXIST {
			return state.SyncDir(dir.Path(Dir))
		}
	}
	return fmt.Errorf("cannot create volume %s: %w", v.Name, err)
}

// Find reads a volume's record. One that is damaged still has its name, so that its data can be reached.
func Find(dir state.Dir, name string) (Volume, error) {
	if boxspec.CheckName(name, boxspec.MaxVolumeName) != nil || unix.Access(dir.Path(Dir, name), unix.F_OK) != nil {
		return Volume{}, fmt.Errorf("%w: %.80s; 'kern volume ls' lists them", ErrNotFound, name)
	}
	var v Volume
	if record, err := os.ReadFile(dir.Path(Dir, name, recordFile)); err != nil || json.Unmarshal(record, &v) != nil {
		v = Volume{}
	}
	v.Name = name
	return v, nil
}

// List returns every volume, by name.
func List(dir state.Dir) ([]Volume, error) {
	folders, err := os.ReadDir(dir.Path(Dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var volumes []Volume
	for _, folder := range folders {
		if v, err := Find(dir, folder.Name()); err == nil {
			volumes = append(volumes, v)
		}
	}
	return volumes, nil
}

// Users returns the names of the boxes, running or stopped, that have each volume.
func Users(dir state.Dir) (map[string][]string, error) {
	boxes, err := boxstore.Store{State: dir}.List()
	users := map[string][]string{}
	for _, box := range boxes {
		for _, mount := range box.Spec.Mounts {
			if mount.Volume != "" && !slices.Contains(users[mount.Volume], box.Name) {
				users[mount.Volume] = append(users[mount.Volume], box.Name)
			}
		}
	}
	return users, err
}

// An InUseError is a volume that a box has.
type InUseError struct {
	Name  string
	Boxes []string
}

func (e *InUseError) Error() string {
	return fmt.Sprintf("volume %s is in use by %s; remove that with 'kern rm' first", e.Name, strings.Join(e.Boxes, ", "))
}

// Remove takes the volumes that no box has out of the store. It calls done for
// each name, with a folder for boxstore.Reclaim or with the reason why not.
func Remove(dir state.Dir, names []string, done func(name, folder string, err error)) error {
	if len(names) == 0 {
		return nil
	}
	release, err := lock(dir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer release()
	users, err := Users(dir)
	if err != nil { // a box that cannot be read may have any of them
		return err
	}
	for _, name := range names {
		var folder string
		_, err := Find(dir, name)
		if err == nil && len(users[name]) > 0 {
			err = &InUseError{name, users[name]}
		} else if err == nil {
			folder, err = boxstore.Store{State: dir}.Condemn(dir.Path(Dir, name), boxspec.NewID())
		}
		done(name, folder, err)
	}
	return state.SyncDir(dir.Path(Dir))
}
