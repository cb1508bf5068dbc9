package sandbox

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// maxSecretSize is twice what Docker takes.
const maxSecretSize = 1 << 20

// writeSecrets fills the tmpfs that has just been mounted, and freezes it.
func (p *planner) writeSecrets(mount *attachment) error {
	dir := openInBox(p.List, mount.what, mount.at.path)
	for _, secret := range p.Spec.Secrets {
		content, err := readSecret(secret.Path)
		if err != nil {
			return fmt.Errorf("secret %s: %w", secret.Name, err)
		}
		p.WriteFile("provide the secret "+secret.Name, dir, secret.Name, unix.O_CREAT|unix.O_EXCL, 0o444, content)
	}
	p.Add(mount.what, unix.SYS_FCHDIR, dir)
	p.remountReadOnly(mount.what, ".", inert)
	p.Close(dir)
	return nil
}

func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSecretSize+1))
	if len(content) > maxSecretSize {
		return "", fmt.Errorf("%s is over the limit of 1 MiB; mount it with -v instead", path)
	}
	return string(content), err
}
