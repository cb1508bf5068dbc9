package kerntest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// A Registry is Debian's docker-registry on a loopback port, for the length of a test.
type Registry struct {
	Host string // 127.0.0.1:PORT

	storage string
	t       testing.TB
}

// StartRegistry starts an empty registry that speaks plain HTTP to anyone.
func StartRegistry(t testing.TB) *Registry {
	t.Helper()
	return (&Registry{storage: t.TempDir(), t: t}).Twin(nil, nil)
}

// Twin starts another registry that serves the same images, with these "auth"
// and "http.tls" sections in its configuration. Either may be nil.
func (r *Registry) Twin(auth, tls map[string]any) *Registry {
	t := r.t
	t.Helper()
	config := map[string]any{
		"version": "0.1",
		"log":     map[string]any{"accesslog": map[string]any{"disabled": true}},
		"storage": map[string]any{"filesystem": map[string]any{"rootdirectory": r.storage}},
		"http":    map[string]any{"addr": "127.0.0.1:0", "tls": tls},
	}
	if auth != nil {
		config["auth"] = auth
	}
	dir := t.TempDir()
	configPath := filepath.Join(dir, "config.yml")
	Must(t, os.WriteFile(configPath, encode(t, config), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	Must(t, err)
	defer log.Close()

	server := exec.Command("docker-registry", "serve", configPath)
	server.Stderr, server.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(t, server.Start())
	t.Cleanup(func() {
		server.Process.Kill()
		server.Wait()
	})
	twin := &Registry{storage: r.storage, t: t}
	listening := regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)\D`)
	Eventually(t, "docker-registry listens", func() bool {
		said, _ := os.ReadFile(log.Name())
		if match := listening.FindSubmatch(said); match != nil {
			twin.Host = string(match[1])
		}
		return twin.Host != ""
	})
	return twin
}

// Push uploads an image with skopeo, given any further flags for `skopeo copy`,
// and returns its full name.
func (r *Registry) Push(image Image, flags ...string) string {
	r.t.Helper()
	name := r.Host + "/" + image.Name
	image.Name = ""
	archive := filepath.Join(r.t.TempDir(), "image.tar")
	Must(r.t, os.WriteFile(archive, Archive(r.t, image).Tar(r.t), 0o600))
	Skopeo(r.t, slices.Concat([]string{"copy", "--dest-tls-verify=false"}, flags, []string{"docker-archive:" + archive, "docker://" + name})...)
	return name
}

// BlobPath is the file in which the registry keeps a blob or a manifest.
func (r *Registry) BlobPath(digest string) string {
	hex := strings.TrimPrefix(digest, "sha256:")
	return filepath.Join(r.storage, "docker/registry/v2/blobs/sha256", hex[:2], hex, "data")
}

// Skopeo runs skopeo and returns its output.
func Skopeo(t testing.TB, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("skopeo", append([]string{"--insecure-policy"}, args...)...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(output)
}
