package builder

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"golang.org/x/sys/unix"

	"kern/kern-build/internal/cachemount"
	"kern/kern-build/internal/launch"
	"kern/kern-build/internal/source"
	"kern/lib/boxspec"
	"kern/lib/idmap"
	"kern/lib/sandbox"
	"kern/lib/tarcopy"
	"kern/lib/tree"
)

func valueOr[T any](pointer *T, fallback T) T {
	if pointer == nil {
		return fallback
	}
	return *pointer
}

func (m *mount) owner() idmap.Owner {
	return idmap.Owner{UID: uint32(valueOr(m.UID, 0)), GID: uint32(valueOr(m.GID, 0))}
}

func (m *mount) mode(fallback uint64) uint32 { return uint32(valueOr(m.Mode, fallback)) & 0o7777 }

// complete fills in a mount's defaults. Only a secret that is a variable has no target.
func (j *running) complete(m *mount) error {
	if m.Type == instructions.MountTypeSecret {
		m.CacheID = cmp.Or(m.CacheID, m.Source, path.Base(m.Target))
		if _, given := j.Secrets[m.CacheID]; !given && m.Required {
			return fmt.Errorf("the secret %s is required; give it with --secret id=%[1]s,src=FILE", m.CacheID)
		} else if m.Env != nil {
			m.Env = new(cmp.Or(*m.Env, path.Base(m.CacheID)))
			if m.Target == "" {
				return nil
			}
		}
		m.Target = cmp.Or(m.Target, path.Join(boxspec.SecretsDir, path.Base(m.CacheID)))
	}
	if m.Target == "" {
		return fmt.Errorf("--mount=type=%s needs a target", m.Type)
	} else if m.Type == instructions.MountTypeTmpfs && m.From+m.Source != "" || m.Type == instructions.MountTypeCache && m.From == "" && m.Source != "" {
		return fmt.Errorf("--mount=type=%s has no use for that source or from", m.Type)
	}
	if m.Target = j.image.Path(m.Target); m.Type == instructions.MountTypeCache {
		m.CacheID = cmp.Or(m.CacheID, m.Target)
	}
	if m.Target == "/" || m.Target == "/dev" {
		return fmt.Errorf("nothing can be mounted on %s; give another target, or set a WORKDIR", m.Target)
	} else if slices.ContainsFunc(j.mounts, func(other *mount) bool { return other.Target == m.Target }) {
		return fmt.Errorf("two mounts are on %s; one would hide the other", m.Target)
	}
	return j.checkOwner(m.owner())
}

// prepareMounts makes the sources of the box's mounts.
func (j *running) prepareMounts() error {
	if j.script != "" {
		j.lendMemory(j.command[0], launch.Memory{Content: j.script, Mode: 0o755})
	}
	if j.network == launch.None && !slices.ContainsFunc(j.mounts, func(m *mount) bool { return boxspec.Within("/etc/resolv.conf", m.Target) }) {
		j.lendMemory("/etc/resolv.conf", launch.Memory{Mode: 0o644}).ReadOnly = false // so that, as with a network, it stays out of the layer
	}
	// In one order for all steps, so that none holds a cache that another waits for while it waits for one of that one's.
	caches := map[string]string{}
	for _, m := range slices.SortedFunc(slices.Values(j.mounts), func(a, b *mount) int { return strings.Compare(j.cacheKey(a), j.cacheKey(b)) }) {
		var err error
		switch m.Type {
		case instructions.MountTypeBind:
			err = j.lendFiles(m)
		case instructions.MountTypeCache:
			err = j.lendCache(m, caches)
		case instructions.MountTypeSecret:
			err = j.lendSecret(m)
		case instructions.MountTypeTmpfs:
			tmpfs := boxspec.Mount{Target: m.Target, ReadOnly: m.ReadOnly, Exec: true}
			if m.SizeLimit > 0 {
				tmpfs.Options = []string{fmt.Sprint("size=", m.SizeLimit)}
			}
			j.box.Tmpfs = append(j.box.Tmpfs, tmpfs)
		}
		if err != nil {
			return wrap(err, "the mount on %s", m.Target)
		}
	}
	return nil
}

func (j *running) lend(source, target string, readOnly, isFile bool) *launch.Loan {
	loan := sandbox.Loan{Mount: boxspec.Mount{Source: source, Target: target, ReadOnly: readOnly}, IsFile: isFile}
	j.box.Loans = append(j.box.Loans, launch.Loan{Loan: loan})
	return &j.box.Loans[len(j.box.Loans)-1]
}

func (j *running) lendMemory(target string, file launch.Memory) *launch.Loan {
	loan := j.lend("", target, true, true)
	loan.Memory = &file
	return loan
}

func (j *running) lendSecret(m *mount) error {
	content, given := j.Secrets[m.CacheID]
	if given && m.Target != "" {
		j.lendMemory(m.Target, launch.Memory{Content: content, Owner: m.owner(), Mode: m.mode(0o400)})
	}
	if given && m.Env != nil {
		j.secretEnv = append(j.secretEnv, *m.Env+"="+content)
		if strings.Contains(content, "\x00") {
			return errors.New("a secret with a null byte cannot be a variable")
		}
	}
	return nil
}

// lendFiles gives the box a copy of a folder's files, and an overlay of a stage's, so that what it writes there is lost.
func (j *running) lendFiles(m *mount) error {
	if m.supply.folder != nil {
		dir, err := j.Store.TempDir()
		if err != nil {
			return err
		}
		j.closeLater = append(j.closeLater, func() { _, _ = tree.Remove(dir) }) // or else with the writer's folder
		j.lend(filepath.Join(dir, "files"), m.Target, m.ReadOnly, !m.files[0].IsDir())
		return j.copyOut(m.files[0], dir, "files")
	}
	files := j.Store.Files(m.supply.layers)
	name, err := files.Resolve(m.Source, nil)
	if err != nil {
		return err
	}
	entry, err := files.Lstat(name)
	if entry == nil {
		return cmp.Or(err, fmt.Errorf("%s is not in %s", m.Source, m.supply.name))
	}
	overlay, err := j.Store.Overlay(m.supply.layers)
	j.lend(filepath.Join(overlay.Dir, name), m.Target, m.ReadOnly, !entry.IsDir()).Overlay = &launch.Overlay{Dir: overlay.Dir, Options: overlay.Options}
	return err
}

// copyOut copies a match into a folder of kern's own, under a name.
func (j *running) copyOut(match source.Match, dir, name string) error {
	if match.IsDir() {
		folder := filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(folder, 0o755), unix.Chmod(folder, match.Stat.Mode&0o7777)); err != nil {
			return err
		}
	}
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return (&tarcopy.Unpacker{Faithful: true}).Copy(fd, func(out tarcopy.Writer) error { return match.Pack(j.ctx, out, name) })
}

// cacheKey has the owner and the mode, since a folder that one step has made may be closed to another's user.
func (j *running) cacheKey(m *mount) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %s %v %o %q %s",
		m.CacheID, j.Store.Space.Key(), m.owner(), m.mode(0o755), m.Source, m.supply.layers.ChainID())))[:32]
}

func (j *running) lendCache(m *mount, taken map[string]string) error {
	key := j.cacheKey(m)
	if taken[key] == "" {
		sharing := map[instructions.ShareMode]cachemount.Sharing{
			instructions.MountSharingLocked: cachemount.Locked, instructions.MountSharingPrivate: cachemount.Private,
		}[m.CacheSharing]
		folder, release, err := cachemount.Take(j.ctx, j.Store.State, j.Store.Writer, key, sharing, func(folder string) error { return j.fillCache(m, folder) })
		if err != nil {
			return err
		}
		taken[key], j.closeLater = folder, append(j.closeLater, release)
	}
	j.lend(taken[key], m.Target, m.ReadOnly, false)
	return nil
}

func (j *running) fillCache(m *mount, folder string) error {
	if m.From != "" {
		root, release, err := m.supply.open(j.Store)
		if err != nil {
			return err
		}
		defer release()
		match, err := root.FindOne(m.Source)
		if err == nil && !match.IsDir() {
			err = fmt.Errorf("%s is not a folder", m.Source)
		}
		if err == nil {
			err = j.copyOut(match, filepath.Dir(folder), filepath.Base(folder))
		}
		if err != nil {
			return err
		}
	}
	if owner := m.owner(); j.Store.Space.Contains(owner) {
		if err := os.Chown(folder, int(owner.UID), int(owner.GID)); err != nil {
			return err
		}
	}
	return unix.Chmod(folder, m.mode(0o755))
}
