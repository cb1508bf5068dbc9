package credential

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"kern/lib/state"
)

// A file is what kern reads of Docker's config.json or Podman's auth.json.
type file struct {
	Auths       map[string]entry
	CredsStore  string
	CredHelpers map[string]string

	content []byte
}

type entry struct {
	Auth          string `json:"auth,omitempty"` // NAME:PASSWORD in base64
	IdentityToken string `json:"identitytoken,omitempty"`

	// Kubernetes and people write these in place of Auth.
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
}

// read takes a missing file for an empty one.
func read(name string) (*file, error) {
	content, err := os.ReadFile(name)
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(content)) == 0 {
		content = []byte("{}")
	} else if err != nil {
		return nil, fmt.Errorf("%w; make the file readable, or set REGISTRY_AUTH_FILE to another", err)
	}
	f := &file{content: content}
	if err := json.Unmarshal(content, f); err != nil {
		return nil, fmt.Errorf("%w; the file must be a JSON object, in UTF-8", err)
	}
	return f, nil
}

// ownHelper is the helper that the file names for this very registry, if any.
func (f *file) ownHelper(registry string) string {
	return cmp.Or(f.CredHelpers[spellings(registry)[0]], f.CredHelpers[registry])
}

// helper is the program that keeps the login for a registry, if any.
func (f *file) helper(registry string) string {
	if name := cmp.Or(f.ownHelper(registry), f.CredsStore); name != "" {
		return "docker-credential-" + name
	}
	return ""
}

type object = map[string]json.RawMessage

// edit changes the entries of a file, and keeps whatever else is in it.
func edit(name string, change func(f *file, auths object)) error {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a file; set REGISTRY_AUTH_FILE to one")
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	release, err := state.Lock(filepath.Dir(name), unix.LOCK_EX) // against other logins
	if err != nil {
		return err
	}
	defer release()
	f, err := read(name)
	if err != nil {
		return err
	}
	// read has seen that both are objects, or null.
	var whole object
	var known struct{ Auths object } // in any case, as read and Docker take it
	_ = json.Unmarshal(f.content, &whole)
	_ = json.Unmarshal(f.content, &known)
	maps.DeleteFunc(whole, func(key string, _ json.RawMessage) bool { return strings.EqualFold(key, "auths") })
	auths := known.Auths
	if whole == nil {
		whole = object{}
	}
	if auths == nil {
		auths = object{}
	}
	change(f, auths)
	whole["auths"], _ = json.Marshal(auths)
	content, _ := json.MarshalIndent(whole, "", "\t")
	return state.WriteFile(name, append(content, '\n'))
}
