package registry

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/containers/image/v5/docker/reference"

	"kern/lib/imagename"
)

func FuzzNamesParseAsInContainersImage(f *testing.F) {
	pin := "@sha256:" + strings.Repeat("a1", 32)
	for _, text := range []string{
		"", "alpine", "alpine:3.20", "team/app", "docker.io/alpine", "index.docker.io/team/app", "docker.io/library/a/b",
		"localhost", "localhost/app", "localhost:5000", "localhost:5000/a/b:c", "Example.test/app", "Team/app", "app:Tag",
		"app" + pin, "app:1" + pin, "app@sha256:abc", "app:", "app@", "a__b", "a___b", "a--b", "a.-b", "[::1]:5000/app",
		"a_b.test/app", "a_b.test:1/app", strings.Repeat("a1", 32), strings.Repeat("a", 237), strings.Repeat("a", 238),
		"a:" + strings.Repeat("t", 128), "a:" + strings.Repeat("t", 129), "app\n", "é",
	} {
		f.Add(text)
	}
	f.Fuzz(compareNames)
}

func TestRandomNamesParseAsInContainersImage(t *testing.T) {
	pieces := strings.Fields("a b 0 Z . _ - / / : @ localhost docker.io library @sha256:" + strings.Repeat("0", 64))
	random := rand.New(rand.NewPCG(1, 0))
	for range 100_000 {
		var text string
		for range 1 + random.IntN(7) {
			text += pieces[random.IntN(len(pieces))]
		}
		compareNames(t, text)
	}
}

func compareNames(t *testing.T, text string) {
	got, err := imagename.Parse(text)
	want, wantErr := reference.ParseDockerRef(text)
	if wantErr == nil {
		// containers/image also takes other hashes, and names whose first part is no host name.
		pinned, isPin := want.(reference.Digested)
		if isPin && pinned.Digest().Algorithm() != "sha256" || reference.Domain(want) == "" {
			if err == nil {
				t.Fatalf("%q: got %s, want an error", text, got)
			}
			return
		}
	}
	if (err == nil) != (wantErr == nil) {
		t.Fatalf("%q: got error %v, want %v", text, err, wantErr)
	}
	if err == nil && (got.String() != want.String() || got.Short() != reference.FamiliarString(want)) {
		t.Fatalf("%q: got %s (%s), want %s (%s)", text, got, got.Short(), want, reference.FamiliarString(want))
	}
}

func TestIsLoopback(t *testing.T) {
	for registry, want := range map[string]bool{
		"localhost": true, "localhost:5000": true, "127.0.0.1:5000": true, "127.8.9.10": true,
		"docker.io": false, "localhost.example.test": false, "127.0.0.1.example.test:5000": false, "0.0.0.0:5000": false, "192.0.2.1": false,
	} {
		if isLoopback(registry) != want {
			t.Errorf("%s: want %v", registry, want)
		}
	}
}
