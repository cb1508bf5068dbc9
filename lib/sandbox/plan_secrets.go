package sandbox

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"kern/lib/boxspec"
	"kern/lib/idmap"
)

// writeSecrets fills the tmpfs that has just been mounted, and freezes it.
func (p *planner) writeSecrets(mount *attachment) error {
	dir := openInBox(p.List, mount.what, mount.at.path)
	for _, secret := range p.Spec.Secrets {
		if err := p.writeSecret(secret, dir, secret.Name); err != nil {
			return err
		}
	}
	p.Add(mount.what, unix.SYS_FCHDIR, dir)
	p.remountReadOnly(mount.what, ".", inert)
	p.Close(dir)
	return nil
}

// writeSecret writes a file relative to dir, which is a slot or AT_FDCWD.
func (p *planner) writeSecret(secret boxspec.Secret, dir any, name string) error {
	content, err := readSecret(secret.Path)
	if err != nil {
		return fmt.Errorf("secret %s: %w", secret.Name, err)
	}
	what := "provide the secret " + secret.Name
	p.WriteFile(what, dir, name, unix.O_CREAT|unix.O_EXCL, *cmp.Or(secret.Mode, new(uint32(0o444))), content)
	if secret.Owner == (idmap.Owner{}) || p.Spec.IDs.Single() { // whose one user owns every file
		return nil
	} else if !p.Spec.IDs.Contains(secret.Owner) {
		return fmt.Errorf("secret %s: the box has no id %s; it has %s", secret.Name, secret.Owner, p.Spec.IDs)
	}
	p.Add(what, unix.SYS_FCHOWNAT, dir, name, secret.Owner.UID, secret.Owner.GID, 0)
	return nil
}

func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, boxspec.MaxSecretSize+1))
	if len(content) > boxspec.MaxSecretSize {
		return "", fmt.Errorf("%s is over the limit of 1 MiB; mount it with -v instead", path)
	}
	return string(content), err
}
