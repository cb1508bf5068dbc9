// Package registry talks to registries. Nothing outside it imports containers/image.
package registry

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"os"
	"strings"

	"github.com/containers/image/v5/docker"
	"github.com/containers/image/v5/types"

	"kern/kern-pull/internal/credential"
)

// A client is a user of one registry.
type client struct {
	host   string
	login  credential.Login
	writes bool
}

// connect makes the first request to the registry, with the settings that it turns out to need.
func (c client) connect(ctx context.Context, call func(context.Context, *types.SystemContext) error) error {
	showOnlyWarnings()
	system := &types.SystemContext{
		// registries.conf is left out, because it can send a name to another host and turn TLS off there.
		SystemRegistriesConfPath:    os.DevNull,
		SystemRegistriesConfDirPath: os.DevNull,
		DockerInsecureSkipTLSVerify: types.OptionalBoolFalse,
		DockerRegistryUserAgent:     "kern",
		DockerAuthConfig:            &types.DockerAuthConfig{Username: c.login.Username, Password: c.login.Password, IdentityToken: c.login.IdentityToken},
	}
	return c.request(ctx, func(ctx context.Context) error {
		err := call(ctx, system)
		// containers/image has one switch for plain HTTP and for unchecked
		// certificates, so it is thrown only for a server that has no TLS at all.
		if errors.Is(err, http.ErrSchemeMismatch) && isLoopback(c.host) {
			system.DockerInsecureSkipTLSVerify = types.OptionalBoolTrue
			err = call(ctx, system)
		}
		return err
	})
}

// isLoopback does not ask DNS, whose answer could change between the check and the connection.
func isLoopback(registry string) bool {
	host, _, _ := strings.Cut(registry, ":")
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// request makes a call that is short when all is well.
func (c client) request(ctx context.Context, call func(context.Context) error) error {
	return c.explain(retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return call(ctx)
	}))
}

// CheckLogin asks a registry whether it takes a user name and a password.
func CheckLogin(ctx context.Context, host, username, password string) (accepted bool, err error) {
	err = client{host: host}.connect(ctx, func(ctx context.Context, system *types.SystemContext) error {
		err := docker.CheckAuth(ctx, system, username, password, host)
		if accepted = err == nil; refused(err) {
			return nil
		}
		return err
	})
	return accepted, err
}

// A Hit is a repository that Search has found.
type Hit struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Stars       int    `json:"stars"`
	Official    bool   `json:"official"`
}

// Search uses a registry's search service or, if it has none, its catalogue. The names lack the host.
func Search(ctx context.Context, host, term string, limit int, login credential.Login) (hits []Hit, err error) {
	err = client{host: host, login: login}.connect(ctx, func(ctx context.Context, system *types.SystemContext) error {
		results, err := docker.SearchRegistry(ctx, system, host, term, limit)
		hits = []Hit{}
		for _, result := range results {
			hits = append(hits, Hit{result.Name, result.Description, result.StarCount, result.IsOfficial})
		}
		return err
	})
	return hits, err
}
