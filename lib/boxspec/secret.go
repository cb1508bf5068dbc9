package boxspec

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"kern/lib/idmap"
)

// SecretsDir is where a box finds its secrets.
const SecretsDir = "/run/secrets"

// MaxSecretSize is twice what Docker takes.
const MaxSecretSize = 1 << 20

// A Secret is a host file that is read at each start and shown from memory.
type Secret struct {
	Name  string      `json:"name"` // in SecretsDir, or else an absolute path
	Path  string      `json:"path"`
	Owner idmap.Owner `json:"owner,omitzero"`
	Mode  *uint32     `json:"mode,omitempty"` // nil for 0444
}

// Target is the secret's path in the box.
func (s Secret) Target() string {
	if path.IsAbs(s.Name) {
		return s.Name
	}
	return SecretsDir + "/" + s.Name
}

// ParseSecret parses FILE[:NAME] or source=FILE[,target=PATH][,uid=N][,gid=N][,mode=OCTAL].
// A file that must be read again later has to be a regular one.
func ParseSecret(text string, reread bool) (secret Secret, err error) {
	file, name, named := strings.Cut(text, ":")
	if strings.HasPrefix(text, "source=") {
		if secret, err = parseSecretFields(text); err != nil {
			return secret, fmt.Errorf("--secret %s: %w", text, err)
		}
	} else if secret = (Secret{Name: name, Path: file}); !named {
		secret.Name = filepath.Base(file)
	}
	if name := secret.Name; name == "" || name == "." || name == ".." || strings.Contains(name, "/") && !strings.HasPrefix(text, "source=") {
		return Secret{}, fmt.Errorf("--secret %s: write FILE or FILE:NAME, where NAME is a file's name", text)
	}
	// Links are kept, since that is how a secret is often rotated.
	if secret.Path, err = filepath.Abs(secret.Path); err != nil {
		return Secret{}, err
	}
	info, err := os.Stat(secret.Path)
	if err != nil {
		return Secret{}, fmt.Errorf("--secret: %w", err)
	}
	if reread && (!info.Mode().IsRegular() || Within(secret.Path, "/dev/fd") || Within(secret.Path, "/proc") || secret.Path == "/dev/stdin") {
		return Secret{}, fmt.Errorf("--secret %s: a detached box reads it at every start, so it must be a regular file", text)
	}
	return secret, nil
}

func parseSecretFields(text string) (secret Secret, err error) {
	target := ""
	err = EachField(text, func(key, value string) (err error) {
		var n uint64
		switch key {
		case "source":
			secret.Path = value
		case "target":
			target = value
		case "uid":
			n, err = strconv.ParseUint(value, 10, 31)
			secret.Owner.UID = uint32(n)
		case "gid":
			n, err = strconv.ParseUint(value, 10, 31)
			secret.Owner.GID = uint32(n)
		case "mode":
			n, err = strconv.ParseUint(value, 8, 9)
			secret.Mode = new(uint32(n))
		default:
			err = errors.ErrUnsupported
		}
		if err != nil {
			return fmt.Errorf("%s=%s: the fields are source, target, numbers for uid and gid, and an octal mode up to 0777", key, value)
		}
		return nil
	})
	secret.Name = path.Clean(Secret{Name: cmp.Or(target, filepath.Base(secret.Path))}.Target())
	if dir, name := path.Split(secret.Name); dir == SecretsDir+"/" {
		secret.Name = name
	}
	return secret, err
}
