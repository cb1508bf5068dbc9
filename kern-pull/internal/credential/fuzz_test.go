package credential

import (
	"strings"
	"testing"
)

// A login is kept under just the host that the names of its images have, and no error repeats a password.
func FuzzRegistry(f *testing.F) {
	for _, text := range []string{"ghcr.test", "localhost:5000", "https://index.docker.io/v1/", "https://me:hush@a.test", "team", "a.test@b.test", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		registry, err := ParseRegistry(text)
		if err != nil && strings.Contains(err.Error(), "hush") {
			t.Fatal(err)
		} else if again, _ := ParseRegistry(spellings(registry)[0]); err == nil && (again != registry || strings.ContainsAny(registry, "/@ \n")) {
			t.Fatalf("%q gives %q, and then %q", text, registry, again)
		}
	})
}
