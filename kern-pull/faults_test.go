package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"kern/lib/imagestore"
	kt "kern/lib/kerntest"
)

// proxy stands before a registry, and forwards the requests that intercept does not answer.
func proxy(t *testing.T, registry *kt.Registry, intercept func(http.ResponseWriter, *http.Request) bool) (host string) {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Host})
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// twoLayers is a pushed image called app, whose upper layer is large enough to interrupt.
type twoLayers struct {
	*kt.Registry
	lower, upper string // digests
	content      []byte // of upper
}

var payload = noise(2, 2<<20)

func pushTwoLayers(t *testing.T) twoLayers {
	registry := kt.StartRegistry(t)
	name := registry.Push(kt.Image{Name: "app", Layers: append(small("base").Layers, kt.Layer{kt.Regular("f", payload, 0o600).Owned(7, 7)})})
	layers := kt.Decode[v1.Manifest](t, rawManifest(t, name)).Layers
	upper := string(layers[1].Digest)
	return twoLayers{registry, string(layers[0].Digest), upper, readFile(t, registry.BlobPath(upper))}
}

func (image twoLayers) sendHalf(w http.ResponseWriter) {
	w.Header().Set("Content-Length", fmt.Sprint(len(image.content)))
	w.Write(image.content[:len(image.content)/2])
	w.(http.Flusher).Flush()
}

func TestRetries(t *testing.T) {
	t.Parallel()
	image, u := pushTwoLayers(t), as(t, kt.User)
	var mu sync.Mutex
	requests := map[string]int{}
	flaky := proxy(t, image.Registry, func(w http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		requests[r.URL.Path]++
		n := requests[r.URL.Path]
		mu.Unlock()
		r.Header.Del("Range") // so the download cannot simply resume
		if n == 1 {
			http.Error(w, "busy", http.StatusServiceUnavailable)
			return true
		} else if n == 2 && strings.HasSuffix(r.URL.Path, image.upper) {
			image.sendHalf(w)
			panic(http.ErrAbortHandler)
		} else if n == 2 && strings.Contains(r.URL.Path, "/blobs/") {
			panic(http.ErrAbortHandler)
		}
		return false
	})
	u.do("pull", flaky+"/app").Exits(0).Quietly()
	u.inside(flaky+"/app", "cat f").Prints(payload)
}

func TestHopelessRegistries(t *testing.T) {
	t.Parallel()
	image := pushTwoLayers(t)
	for message, answer := range map[string]http.HandlerFunc{
		"gave up after 5 attempts": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
		"does not have the size": func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(image.content)
			}
		},
		`\x1b[2J`: func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusNotFound)
			io.WriteString(w, `{"errors":[{"code":"BLOB_UNKNOWN","message":"\u001b[2J"}]}`)
		},
	} {
		u := as(t, kt.User)
		host := proxy(t, image.Registry, func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.HasSuffix(r.URL.Path, image.upper) {
				return false
			}
			answer(w, r)
			return true
		})
		u.do("pull", host+"/app").Refuses(message)
		u.hasNothingStored()
	}
}

// stall starts a pull that hangs halfway through the upper layer until resume is closed.
func (image twoLayers) stall(u user, resume <-chan struct{}) (pull *exec.Cmd, name string, hungUp <-chan struct{}) {
	stalled, ended := make(chan struct{}), make(chan struct{})
	var once atomic.Bool
	name = proxy(u.t, image.Registry, func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, image.upper) || once.Swap(true) {
			return false
		}
		defer close(ended)
		image.sendHalf(w)
		close(stalled)
		select {
		case <-resume:
			w.Write(image.content[len(image.content)/2:])
		case <-r.Context().Done():
		}
		return true
	}) + "/app"
	pull = u.Command("kern-pull", name)
	kt.Must(u.t, pull.Start())
	kt.Eventually(u.t, "the upper layer is half unpacked", func() bool { return len(u.glob("images/tmp/*/*/*/f")) == 1 })
	<-stalled
	return pull, name, ended
}

func TestKilledPull(t *testing.T) {
	t.Parallel()
	image, u := pushTwoLayers(t), as(t, kt.User)
	pull, name, hungUp := image.stall(u, nil)
	kt.Must(t, pull.Process.Kill())
	pull.Wait()
	<-hungUp // so the process in the namespace has died too
	u.do("images", "-q").Prints()
	kt.Eventually(t, "another command reclaims the files", func() bool {
		u.do("rmi", "-f", "absent").Exits(0).Quietly()
		return len(u.glob("images/tmp/*")) == 0
	})
	u.hasNothingStored()
	u.pull(name)
	u.inside(name, "cat f").Prints(payload)
}

func TestRmiSparesWhatAPullReliesOn(t *testing.T) {
	t.Parallel()
	image, u := pushTwoLayers(t), as(t, kt.User)
	base := u.pull(image.Push(small("base")))
	resume := make(chan struct{})
	pull, name, _ := image.stall(u, resume)
	u.do("rmi", base.ID).Exits(0)
	close(resume)
	kt.Must(t, pull.Wait())
	u.inside(name, "cat id").Prints("base")
	kt.Equal(t, "shared blob", digestOf(readFile(t, u.store().BlobPath(image.lower))), image.lower)
}

func TestEachLayerIsFetchedOnce(t *testing.T) {
	t.Parallel()
	image, u := pushTwoLayers(t), as(t, kt.User)
	image.Push(small("base"))
	var fetches atomic.Int32
	host := proxy(t, image.Registry, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, image.lower) || strings.HasSuffix(r.URL.Path, image.upper) {
			fetches.Add(1)
		}
		return false
	})
	lines := strings.Fields(u.Shell(`seq 8 | xargs -P 8 -I{} kern-pull "$1"`, host+"/app").Exits(0).Quietly().Stdout)
	kt.Equal(t, "lines", len(lines), 8)
	for _, line := range lines {
		kt.Equal(t, "id", kt.Decode[imagestore.Line](t, line).ID, u.image(host+"/app").ID)
	}
	u.pull(host + "/base")
	kt.Equal(t, "fetches", fetches.Load(), 2)
	u.inside(host+"/app", "cat f").Prints(payload)
	kt.Equal(t, "temporary folders", len(u.glob("images/tmp/*")), 0)
}
