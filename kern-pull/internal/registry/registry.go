// Package registry reads images from a registry. It alone imports containers/image.
package registry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"os"
	"strings"

	"github.com/containers/image/v5/docker"
	"github.com/containers/image/v5/pkg/blobinfocache/none"
	"github.com/containers/image/v5/types"
	"github.com/opencontainers/go-digest"
	"github.com/sirupsen/logrus"

	"kern/kern-pull/internal/oci"
	"kern/lib/imagename"
)

// A Repository is an oci.Source.
type Repository struct {
	name   imagename.Name
	login  Login
	source types.ImageSource
}

// systemContext leaves registries.conf out, because it can send a name to
// another host and turn TLS off there.
func systemContext() *types.SystemContext {
	logrus.SetOutput(io.Discard) // it would print what registries say, unescaped
	return &types.SystemContext{
		SystemRegistriesConfPath:    os.DevNull,
		SystemRegistriesConfDirPath: os.DevNull,
		DockerInsecureSkipTLSVerify: types.OptionalBoolFalse,
		DockerRegistryUserAgent:     "kern",
	}
}

// Open connects to the repository of name, and returns the manifest or index
// that name stands for. If name is a pin, that has been verified.
func Open(ctx context.Context, name imagename.Name, login Login) (*Repository, []byte, error) {
	reference, err := docker.ParseReference("//" + name.String())
	if err != nil {
		return nil, nil, err
	}
	r := &Repository{name: name, login: login}
	system := systemContext()
	system.DockerAuthConfig = &types.DockerAuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken}
	err = r.request(ctx, func(ctx context.Context) (err error) {
		r.source, err = reference.NewImageSource(ctx, system)
		// containers/image has one switch for plain HTTP and for unchecked
		// certificates, so it is thrown only for a server that has no TLS at all.
		if errors.Is(err, http.ErrSchemeMismatch) && isLoopback(name.Registry) {
			system.DockerInsecureSkipTLSVerify = types.OptionalBoolTrue
			r.source, err = reference.NewImageSource(ctx, system)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	manifest, _, err := r.source.GetManifest(ctx, nil) // NewImageSource has fetched it
	if err == nil && name.Digest != "" {
		err = oci.Verify("manifest", name.Digest, digest.FromBytes(manifest))
	}
	return r, manifest, err
}

// isLoopback does not ask DNS, whose answer could change between the check and the connection.
func isLoopback(registry string) bool {
	host, _, _ := strings.Cut(registry, ":")
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// Manifest returns the manifest or index with a digest.
func (r *Repository) Manifest(ctx context.Context, id string) (manifest []byte, err error) {
	err = r.request(ctx, func(ctx context.Context) (err error) {
		manifest, _, err = r.source.GetManifest(ctx, new(digest.Digest(id)))
		return err
	})
	return manifest, err
}

// Blob opens the blob with a digest. The URLs that a manifest may give for a
// layer are never used: they would let an image aim requests at any host.
func (r *Repository) Blob(ctx context.Context, id string) (io.ReadCloser, error) {
	return &download{ctx: ctx, explain: r.explain, open: func(ctx context.Context) (io.ReadCloser, error) {
		body, _, err := r.source.GetBlob(ctx, types.BlobInfo{Digest: digest.Digest(id), Size: -1}, none.NoCache)
		return body, err
	}}, nil
}

// request makes a call that is short when all is well.
func (r *Repository) request(ctx context.Context, call func(context.Context) error) error {
	return r.explain(retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return call(ctx)
	}))
}
