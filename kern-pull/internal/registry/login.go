package registry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/containers/image/v5/pkg/docker/config"
	helper "github.com/docker/docker-credential-helpers/client"
	"github.com/docker/docker-credential-helpers/credentials"

	"kern/lib/imagename"
)

// A Login is the credentials for a registry. The zero value is anonymous.
type Login struct {
	Username, Password, IdentityToken string
	File                              string // where they were found
}

// FindLogin searches Podman's and Docker's files. It must run under the user's
// real ids, by which credential helpers find their keyrings.
func FindLogin(name imagename.Name) (Login, error) {
	for _, file := range credentialFiles() {
		login, err := readLogin(file, name)
		if err != nil {
			return Login{}, fmt.Errorf("credentials in %s: %w", file, err)
		}
		if login != (Login{}) {
			login.File = file
			return login, nil
		}
	}
	return Login{}, nil
}

func credentialFiles() []string {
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

func readLogin(file string, name imagename.Name) (Login, error) {
	content, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(content)) == 0 {
		return Login{}, nil
	} else if err != nil {
		return Login{}, fmt.Errorf("%w; make the file readable, or set REGISTRY_AUTH_FILE to another", err)
	}
	var settings struct {
		CredsStore  string
		CredHelpers map[string]string
	}
	if err := json.Unmarshal(content, &settings); err != nil {
		return Login{}, fmt.Errorf("%w; the file must be a JSON object, in UTF-8 without a byte order mark", err)
	}
	// containers/image knows neither Docker's default helper nor Docker Hub's old address.
	server := name.Registry
	if server == "docker.io" {
		server = "https://index.docker.io/v1/"
	}
	if program := cmp.Or(settings.CredHelpers[server], settings.CredHelpers[name.Registry], settings.CredsStore); program != "" {
		if login, err := askHelper("docker-credential-"+program, server); err != nil || login != (Login{}) {
			return login, err
		}
	}
	system := systemContext()
	system.AuthFilePath = file
	found, err := config.GetCredentials(system, name.Repository())
	if err != nil {
		return Login{}, fmt.Errorf("%w; correct the entry, or log in again", cause(err))
	}
	return Login{Username: found.Username, Password: found.Password, IdentityToken: found.IdentityToken}, nil
}

// cause takes the one error out of the list that containers/image makes of it.
func cause(err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		return inner
	}
	return err
}

func askHelper(program, server string) (Login, error) {
	found, err := helper.Get(helper.NewShellProgramFunc(program), server)
	switch {
	case credentials.IsErrCredentialsNotFound(err):
		return Login{}, nil
	case err != nil:
		return Login{}, fmt.Errorf("%s: %w; repair that helper, or take it out of the file", program, err)
	case found.Username == "<token>":
		return Login{IdentityToken: found.Secret}, nil
	}
	return Login{Username: found.Username, Password: found.Secret}, nil
}
