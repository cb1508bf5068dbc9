package stack

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
	"kern/lib/state"
	"kern/lib/volume"
)

// anonymousFile has the names of the anonymous volumes. It is written before a box gets one and outlasts
// the box, so that its successor finds the data even if up is killed between the two.
const anonymousFile = "anonymous.json"

// anonymous has the name of each such volume, by its box's slot and its path there.
type anonymous map[string]map[string]string

func slot(service string, number int) string { return fmt.Sprint(service, "/", number) }

func (s *Stack) readAnonymous() (anonymous, error) {
	names, file := anonymous{}, filepath.Join(s.folder(), anonymousFile)
	content, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return names, nil
	} else if err == nil && (json.Unmarshal(content, &names) != nil || names == nil) {
		err = fmt.Errorf("%s is damaged; 'kern compose down' starts afresh, and leaves the volumes in 'kern volume ls'", file)
	}
	return names, err
}

func (s *Stack) writeAnonymous(names anonymous) error {
	if len(names) == 0 {
		return os.RemoveAll(filepath.Join(s.folder(), anonymousFile))
	}
	content, _ := json.Marshal(names) // of strings
	return s.store(filepath.Join(s.folder(), anonymousFile), string(content)+"\n")
}

// forgetAnonymous has the successors of boxes that were taken down begin with new volumes.
func (s *Stack) forgetAnonymous(members []Member) error {
	names, err := s.readAnonymous()
	if err != nil {
		return err
	}
	for _, member := range members {
		delete(names, slot(member.Service(), member.Number()))
	}
	return s.writeAnonymous(names)
}

// store writes a file of the stack's folder, unless it is so already.
func (s *Stack) store(file, content string) error {
	if stored, err := os.ReadFile(file); err == nil && string(stored) == content {
		return nil
	} else if err := os.MkdirAll(s.folder(), 0o700); err != nil {
		return err
	}
	return errors.Join(state.WriteFile(file, []byte(content)), state.SyncDir(filepath.Dir(s.folder())))
}

// sweepContents deletes the secrets and configs that neither a box nor the plan has any more.
func (s *Stack) sweepContents(members []Member, planned map[string]string) (err error) {
	used := map[string]bool{anonymousFile: true}
	for _, member := range members {
		for _, secret := range slices.Concat(member.Spec.Secrets, member.Spec.SecretFiles) {
			used[filepath.Base(secret.Path)] = true
		}
	}
	entries, _ := os.ReadDir(s.folder()) // there need be none
	for _, entry := range entries {
		file := filepath.Join(s.folder(), entry.Name())
		if _, isPlanned := planned[file]; !used[entry.Name()] && !isPlanned {
			err = errors.Join(err, os.Remove(file))
		}
	}
	return err
}

// settleMounts gives a box its own mounts, those of volumes_from and the image's volumes, each where none before it is.
// An anonymous volume gets its name from names, and with nil is left to kern box.
func (b *blueprint) settleMounts(names anonymous, mountsOf func(box string) ([]boxspec.Mount, error)) error {
	offered := slices.Clone(b.Mounts)
	for _, from := range b.VolumesFrom {
		mounts, err := mountsOf(from.Box)
		if err != nil {
			return fmt.Errorf("service %s: volumes_from: %w", b.Name, err)
		}
		for _, mount := range mounts {
			if mount.Anonymous, mount.ReadOnly = false, mount.ReadOnly || from.ReadOnly; mount.Source+mount.Volume != "" {
				offered = append(offered, mount)
			}
		}
	}
	for _, target := range slices.Sorted(slices.Values(b.image.Config.Volumes)) {
		offered = append(offered, boxspec.Mount{Anonymous: true, Target: path.Join("/", target)})
	}
	for _, mount := range offered {
		if slices.Contains(b.Tmpfs, mount.Target) || slices.ContainsFunc(b.mounts, func(m boxspec.Mount) bool { return m.Target == mount.Target }) {
			continue
		}
		if key := slot(b.Name, b.number); mount.Anonymous && names != nil {
			if names[key] == nil {
				names[key] = map[string]string{}
			}
			if names[key][mount.Target] == "" {
				names[key][mount.Target] = boxspec.AnonymousVolume("").Volume
			}
			mount.Volume = names[key][mount.Target]
		}
		b.mounts = append(b.mounts, mount)
	}
	return nil
}

func (s *Stack) storedMounts(box string) ([]boxspec.Mount, error) {
	member, err := s.reread(box)
	if err != nil {
		return nil, err
	}
	return member.Spec.Mounts, nil
}

func (s *Stack) checkVolumes(p *plan.Stack) error {
	for _, v := range p.Volumes {
		stored, err := volume.Find(s.Store.State, v.Name)
		switch owner := cmp.Or(stored.Labels[ProjectLabel], s.Name); {
		case !v.Used:
		case v.External && err != nil:
			return fmt.Errorf("volume %s: external: %s does not exist; run 'kern volume create %[2]s'", v.Key, v.Name)
		case !v.External && owner != s.Name && v.Name == s.Name+"_"+v.Key && v.Name == owner+"_"+stored.Labels[volumeLabel]: // as a_b's c and a's b_c
			return fmt.Errorf("volume %s: %s belongs to the stack %s; give this one another name, or external: true to share that", v.Key, v.Name, owner)
		}
	}
	return nil
}

// provide makes what the boxes will mount. It comes before any box is stopped, so a full disk leaves the stack as it was.
func (s *Stack) provide(p *plan.Stack, missing []*blueprint) error {
	var volumes []volume.Volume
	for _, v := range p.Volumes {
		if v.Used && !v.External {
			labels := map[string]string{}
			maps.Copy(labels, v.Labels)
			maps.Copy(labels, s.labels(map[string]string{volumeLabel: v.Key}))
			volumes = append(volumes, volume.Volume{Name: v.Name, Labels: labels})
		}
	}
	for _, b := range missing {
		for _, mount := range b.mounts {
			if mount.Anonymous {
				volumes = append(volumes, volume.Volume{Name: mount.Volume, Anonymous: true, Labels: s.labels(map[string]string{ServiceLabel: b.Name})})
			}
		}
	}
	for _, v := range volumes {
		if err := volume.Create(s.Store.State, v); err != nil {
			return err
		}
	}
	for _, service := range p.Services {
		for _, folder := range service.Folders {
			if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err := os.MkdirAll(folder, 0o755); err != nil {
				return fmt.Errorf("service %s: volumes: %w", service.Name, err)
			}
		}
	}
	for file, content := range p.Contents {
		if err := s.store(file, content); err != nil {
			return err
		}
	}
	return nil
}
