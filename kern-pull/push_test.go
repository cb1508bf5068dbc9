package main

import (
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/lib/imagestore"
	kt "kern/lib/kerntest"
)

// traffic counts the blobs that pass a proxy. It takes small ones for configurations, and leaves them out.
type traffic struct {
	host                        string
	uploads, mounts, downloaded atomic.Int64
}

const largerThanAConfig = 20_000

func watch(t *testing.T, registry *kt.Registry) *traffic {
	seen := &traffic{}
	seen.host = proxy(t, registry, func(_ http.ResponseWriter, r *http.Request) bool {
		_, blob, _ := strings.Cut(r.URL.Path, "/blobs/sha256:")
		switch {
		case r.Method == http.MethodPatch && r.ContentLength > largerThanAConfig:
			seen.uploads.Add(1)
		case r.URL.Query().Has("mount"):
			seen.mounts.Add(1)
		case r.Method == http.MethodGet && blob != "":
			if info, err := os.Stat(registry.BlobPath(blob)); err == nil && info.Size() > largerThanAConfig {
				seen.downloaded.Add(1)
			}
		}
		return false
	})
	return seen
}

// was checks the traffic since the last check.
func (seen *traffic) was(t *testing.T, uploads, mounts, downloads int64) {
	t.Helper()
	got := [3]int64{seen.uploads.Swap(0), seen.mounts.Swap(0), seen.downloaded.Swap(0)}
	kt.Equal(t, "uploads, mounts and downloads", got, [3]int64{uploads, mounts, downloads})
}

func noisyLayer(seed byte) kt.Layer {
	return kt.Layer{kt.Regular("noise"+string('0'+seed), noise(seed, 2*largerThanAConfig), 0o644)}
}

func digestIn(t *testing.T, name string) string { return digestOf([]byte(rawManifest(t, name))) }

func TestPushSendsOnlyWhatTheRegistryLacks(t *testing.T) {
	t.Parallel()
	seen, u := watch(t, kt.StartRegistry(t)), as(t, kt.User)
	base, app := seen.host+"/base:1", seen.host+"/team/app:1"
	u.Load(base, nil, noisyLayer(1), noisyLayer(2), noisyLayer(1))
	first := kt.Decode[imagestore.Line](t, u.do("push", base).Says(" sent (4").Stdout)
	kt.Equal(t, "line", first, imagestore.Line{Image: base, ID: u.image(base).ID, Digest: digestIn(t, base)})
	seen.was(t, 2, 0, 0)
	for _, layer := range kt.Decode[v1.Manifest](t, rawManifest(t, base)).Layers {
		kt.Equal(t, "media type", layer.MediaType, v1.MediaTypeImageLayerGzip)
	}
	kt.Equal(t, "the image by its new digest", u.image(seen.host+"/base@"+first.Digest).ID, first.ID)

	kt.Equal(t, "pulled back", u.pull(base), first)
	kt.Equal(t, "pushed again", kt.Decode[imagestore.Line](t, u.do("push", "-q", base).Quietly().Stdout), first)
	seen.was(t, 0, 0, 0)

	u.Load(app, nil, noisyLayer(1), noisyLayer(2), noisyLayer(3))
	u.do("push", app).Exits(0).Says("already there")
	seen.was(t, 1, 2, 0)

	// A store that has never pushed comes to the same bytes, and sees that before it sends any.
	other := as(t, kt.NoRange)
	other.Env = append(other.Env, "GOMAXPROCS=1")
	other.Load(base, nil, noisyLayer(1), noisyLayer(2), noisyLayer(1))
	kt.Equal(t, "pushed from elsewhere", other.push(base), first)
	seen.was(t, 0, 0, 0)

	// With the layer's own blob ruined, only a push that does not read it can succeed.
	kt.Must(t, os.Truncate(u.store().BlobPath(u.image(app).Layers[2].Blob), 1))
	u.push(app)
	u.do("rmi", base, app).Exits(0)
	u.hasNothingStored()
}

func TestPushedDigestDoesNotDependOnProcessors(t *testing.T) {
	t.Parallel()
	digests := map[string]bool{}
	for _, processors := range []string{"1", "7"} {
		u := as(t, kt.User)
		u.Env = append(u.Env, "GOMAXPROCS="+processors)
		u.Load("app", nil, kt.Busybox(t), kt.Layer{kt.Regular("f", strings.Repeat(noise(1, 9000), 1000), 0o644)})
		digests[u.push("app", kt.StartRegistry(t).Host+"/app").Digest] = true
	}
	kt.Equal(t, "digests", len(digests), 1)
}

func TestPushAllTags(t *testing.T) {
	t.Parallel()
	u, app := as(t, kt.User), kt.StartRegistry(t).Host+"/app"
	u.load(kt.Archive(t, small(app+":1 "+app+":latest"), small(app+":2"), small(app+"2:3"))).Exits(0)
	u.Shell(`kern-push -qa "$1" | jq -r .image`, app).Prints(app+":1", app+":2", app+":latest")
	kt.Equal(t, "tag 1", digestIn(t, app+":1"), digestIn(t, app))
	kt.Equal(t, "tag 2", as(t, kt.User).pull(app+":2").ID, u.image(app+":2").ID)
}

func TestPushSendsLayersSideBySideAndRetries(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	var mu sync.Mutex
	requests, together := map[string]int{}, make(chan struct{})
	name := proxy(t, kt.StartRegistry(t), func(w http.ResponseWriter, r *http.Request) bool {
		kind := r.Method
		if r.ContentLength > largerThanAConfig {
			kind = "layer"
		}
		mu.Lock()
		requests[kind]++
		n := requests[kind]
		mu.Unlock()
		switch {
		case kind == "layer" && n <= 3:
			if n == 3 {
				close(together)
			}
			select {
			case <-together:
			case <-time.After(30 * time.Second):
				t.Error("the layers came one by one")
			}
			io.CopyN(io.Discard, r.Body, 1000)
			panic(http.ErrAbortHandler)
		case n == 1:
			http.Error(w, "busy", http.StatusServiceUnavailable)
			return true
		}
		return false
	}) + "/app"
	u.Load(name, nil, noisyLayer(1), noisyLayer(2), noisyLayer(3))
	kt.Equal(t, "pulled", u.push(name), as(t, kt.User).pull(name))
}

func TestFailedPushLeavesTheTag(t *testing.T) {
	t.Parallel()
	registry, u := kt.StartRegistry(t), as(t, kt.User)
	name := registry.Push(small("app"))
	before := digestIn(t, name)

	u.Load("loaded", nil, noisyLayer(1))
	pulled := u.pull(kt.StartRegistry(t).Push(kt.Image{Name: "pulled", Layers: []kt.Layer{noisyLayer(2)}}))
	for _, ref := range []string{"loaded", pulled.Image} {
		blob := u.store().BlobPath(u.image(ref).Layers[0].Blob)
		content := readFile(t, blob)
		content[10_000]++
		kt.Must(t, os.WriteFile(blob, content, 0o600))
		u.do("push", ref, name).Refuses("is damaged")
	}

	arrived := make(chan struct{})
	stalled := proxy(t, registry, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.ContentLength > largerThanAConfig {
			io.Copy(io.Discard, r.Body)
			close(arrived)
			<-r.Context().Done()
		}
		return r.Context().Err() != nil
	})
	u.Load("whole", nil, noisyLayer(3))
	push := u.Start(u.Command("kern-push", "whole", stalled+"/app"))
	select {
	case <-arrived:
	case <-time.After(30 * time.Second):
		t.Fatal("no layer arrived")
	}
	u.do("rmi", "whole").Refuses("in use")
	workers := kt.Descendants(push.Process.Pid)
	push.Signal(syscall.SIGINT).Finish()
	kt.AwaitEnd(t, workers...)
	kt.Equal(t, "temporary files", len(u.glob("images/tmp/*")), 0)
	kt.Equal(t, "the tag", digestIn(t, name), before)
}

func TestPushOnATerminal(t *testing.T) {
	t.Parallel()
	u, name := as(t, kt.User), kt.StartRegistry(t).Host+"/app:1"
	u.Load(name, nil, noisyLayer(1))
	for _, outcome := range []string{"sent", "already there"} {
		screen := u.onTerminal("push", name)
		if !strings.Contains(screen, "[########################] "+outcome) || !strings.Contains(screen, "Digest: "+digestIn(t, name)) || strings.Contains(screen, "{") {
			t.Errorf("want a full bar, %q, the digest and no JSON: %q", outcome, screen)
		}
	}
}
