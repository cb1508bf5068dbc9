// Package credential keeps the logins that kern shares with Docker and Podman. It
// must run under the user's real ids, by which credential helpers find their keyrings.
package credential

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	helper "github.com/docker/docker-credential-helpers/client"
	"github.com/docker/docker-credential-helpers/credentials"
)

// A Login is the credentials for a registry. The zero value is anonymous.
type Login struct {
	Username, Password, IdentityToken string
	File                              string // where they were found
}

// Find searches Podman's and Docker's files for a registry, or for a repository in one.
func Find(repository string) (Login, error) {
	for _, name := range files() {
		f, err := read(name)
		var login Login
		if err == nil {
			login, err = f.find(repository)
		}
		if err != nil {
			return Login{}, inFile(name, err)
		}
		if login != (Login{}) {
			login.File = name
			return login, nil
		}
	}
	return Login{}, nil
}

func inFile(name string, err error) error { return fmt.Errorf("credentials in %s: %w", name, err) }

// files are in the order in which they are searched.
func files() []string {
	if file := os.Getenv("REGISTRY_AUTH_FILE"); file != "" {
		return []string{file}
	}
	home := cmp.Or(os.Getenv("HOME"), "/")
	session := filepath.Join("/run/containers", strconv.Itoa(os.Getuid()), "auth.json")
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		session = filepath.Join(dir, "containers/auth.json")
	} else if _, err := os.Stat(session); err != nil {
		session = os.DevNull // the folder above it is often root's alone
	}
	return []string{
		session,
		filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "containers/auth.json"),
		filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker")), "config.json"),
	}
}

func (f *file) find(repository string) (Login, error) {
	registry, _, _ := strings.Cut(repository, "/")
	if program := f.helper(registry); program != "" {
		if login, err := askHelper(program, registry); err != nil || login != (Login{}) {
			return login, err
		}
	}
	// Podman allows an entry for a part of a registry, and the narrowest wins.
	var keys []string
	for key := repository; key != "."; key = path.Dir(key) {
		keys = append(keys, key)
	}
	for _, key := range append(keys, f.keysOf(registry)...) {
		if entry, ok := f.Auths[key]; ok {
			return entry.login()
		}
	}
	return Login{}, nil
}

// keysOf lists the entries for a whole registry, however it is spelt.
func (f *file) keysOf(registry string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.Auths)), func(key string) bool {
		return registryOf(key) != registry || strings.Contains(key, "/") && !strings.Contains(key, "://")
	})
}

func (e entry) login() (Login, error) {
	decoded, err := base64.StdEncoding.DecodeString(e.Auth)
	if err != nil {
		return Login{}, fmt.Errorf("%w; correct the entry, or log in again", err)
	}
	username, password, ok := strings.Cut(string(decoded), ":")
	if !ok {
		return Login{Username: e.Username, Password: e.Password, IdentityToken: e.IdentityToken}, nil // often nothing: Docker's mark that a helper has the login
	}
	return Login{Username: username, Password: strings.Trim(password, "\x00"), IdentityToken: e.IdentityToken}, nil
}

func askHelper(program, registry string) (Login, error) {
	for _, server := range spellings(registry) {
		found, err := helper.Get(helper.NewShellProgramFunc(program), server)
		switch {
		case credentials.IsErrCredentialsNotFound(err):
			continue
		case err != nil:
			return Login{}, helperError(program, err)
		case found.Username == "<token>":
			return Login{IdentityToken: found.Secret}, nil
		}
		return Login{Username: found.Username, Password: found.Secret}, nil
	}
	return Login{}, nil
}

func helperError(program string, err error) error {
	return fmt.Errorf("%s: %w; repair that helper, or take it out of the file", program, err)
}
