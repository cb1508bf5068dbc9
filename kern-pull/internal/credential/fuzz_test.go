package credential

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kern/lib/kerntest"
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

// Whatever a file holds, a login is found as it was kept and is gone after a logout, and other registries keep theirs.
// A file that cannot be read is left as it is.
func FuzzFile(f *testing.F) {
	for _, content := range []string{
		"", "null", "[]", "\ufeff{}\r\n", `{"auths":null}`, `{"auths":{"a.test":null,"b.test":{"auth":"!"}}}`,
		`{"auths":{"https://a.test/v1/":{"auth":"YTpi"},"b.test":{"auth":"YTpi"},"b.test/team":{"identitytoken":"t"}},"other":1}`,
		`{"Auths":{"a.test":{"auth":"YTpi"},"b.test":{"username":"u","password":"p"}}}`, `{"auths":{"b.test":{"auth":"YTpi"}},"auths":{}}`,
	} {
		f.Add(content, "pass:word")
	}
	name := filepath.Join(f.TempDir(), "auth.json")
	f.Setenv("REGISTRY_AUTH_FILE", name)
	f.Setenv("PATH", "")
	f.Fuzz(func(t *testing.T, content, password string) {
		kerntest.Must(t, os.WriteFile(name, []byte(content), 0o600))
		parsed, err := read(name)
		if err != nil {
			kerntest.Equal(t, "a login fails", Place{File: name, registry: "a.test"}.Keep("me", password) != nil, true)
			after, _ := os.ReadFile(name)
			kerntest.Equal(t, "the file", string(after), content)
			return
		} else if parsed.CredsStore != "" || len(parsed.CredHelpers) > 0 || strings.Contains(password, "\x00") { // no program is run
			return
		}
		find := func(repository string) Login {
			login, _ := Find(repository)
			return login
		}
		other := find("b.test/team/app")
		place, err := PlaceFor("a.test")
		kerntest.Must(t, cmp.Or(err, place.Keep("me", password)))
		kerntest.Equal(t, "the login", find("a.test"), Login{Username: "me", Password: password, File: name})
		found, failures := Forget("a.test")
		kerntest.Equal(t, "the logout succeeds", found && failures == nil, true)
		kerntest.Equal(t, "the login afterwards", find("a.test/team/app"), Login{})
		kerntest.Equal(t, "the other login", find("b.test/team/app"), other)
	})
}
