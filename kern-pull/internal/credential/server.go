package credential

import (
	"errors"
	"strings"

	"kern/lib/imagename"
)

// Hub is the registry that is meant where none is named.
const Hub = "docker.io"

// hubAddress is the name under which Docker keeps a login for Hub.
const hubAddress = "https://index.docker.io/v1/"

// ParseRegistry reads a registry as users give it to login: as in Docker, a scheme and a path are dropped.
func ParseRegistry(text string) (string, error) {
	registry := registryOf(text)
	if name, err := imagename.Parse(registry + "/any"); err != nil || name.Registry != registry {
		// Not quoted, since a URL may hold a password.
		return "", errors.New("the registry must be HOST or HOST:PORT, as it is in the names of its images, such as ghcr.io or localhost:5000")
	}
	return registry, nil
}

// registryOf is the registry that a key of a file is about.
func registryOf(key string) string {
	host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(key, "http://"), "https://"), "/")
	if host == "index."+Hub || host == "registry-1."+Hub {
		return Hub
	}
	return host
}

// spellings are a registry's names in helpers: Docker's, which kern writes, and then Podman's.
func spellings(registry string) []string {
	if registry == Hub {
		return []string{hubAddress, Hub}
	}
	return []string{registry}
}
