package credential

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	helper "github.com/docker/docker-credential-helpers/client"
	"github.com/docker/docker-credential-helpers/credentials"
)

// A Place is where the login for a registry is to be kept.
type Place struct {
	File   string
	Helper string // the program that keeps the password in the file's stead, if any

	// Narrower are Podman's entries for parts of the registry, which will still win there.
	Narrower []string

	registry string
}

// PlaceFor chooses the first file that is about the registry, since it would hide a
// login in any later one. Failing that it is Docker's, which Podman reads too.
func PlaceFor(registry string) (place Place, err error) {
	for _, name := range files() {
		f, err := read(name)
		if err != nil {
			return place, inFile(name, err)
		}
		place = Place{name, f.helper(registry), place.Narrower, registry}
		for _, key := range slices.Sorted(maps.Keys(f.Auths)) {
			if strings.HasPrefix(key, registry+"/") && place.Helper == "" {
				place.Narrower = append(place.Narrower, key)
			}
		}
		if place.Helper != "" || len(f.keysOf(registry)) > 0 {
			break
		}
	}
	return place, nil
}

// Keep stores a login, in place of any other for the whole registry.
func (p Place) Keep(username, password string) error {
	server := spellings(p.registry)[0]
	var kept entry // with a helper it stays empty, which tells Docker whom to ask
	if p.Helper == "" {
		kept.Auth = base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
	} else if err := helper.Store(helper.NewShellProgramFunc(p.Helper), &credentials.Credentials{ServerURL: server, Username: username, Secret: password}); err != nil {
		// The error quotes the helper, which may quote its input.
		quoted, _ := json.Marshal(password)
		hide := strings.NewReplacer(string(quoted), "***", password, "***")
		return inFile(p.File, helperError(p.Helper, errors.New(hide.Replace(err.Error()))))
	}
	err := edit(p.File, func(f *file, auths object) {
		for _, key := range f.keysOf(p.registry) {
			delete(auths, key)
		}
		auths[server], _ = json.Marshal(kept)
	})
	if err != nil {
		return inFile(p.File, err)
	}
	return nil
}

// Forget removes every login for a registry or a part of it, from every file and
// helper, and reports whether there was one. It carries on after a failure.
func Forget(registry string) (found bool, failures []error) {
	for _, name := range files() {
		f, err := read(name)
		if err != nil {
			failures = append(failures, inFile(name, err))
			continue
		}
		about := func(key string) bool { return registryOf(key) == registry }
		if slices.ContainsFunc(slices.Collect(maps.Keys(f.Auths)), about) {
			found = true
			err := edit(name, func(_ *file, auths object) {
				maps.DeleteFunc(auths, func(key string, _ json.RawMessage) bool { return about(key) })
			})
			if err != nil {
				failures = append(failures, inFile(name, err))
			}
		}
		if program := f.helper(registry); program != "" {
			erased, err := erase(program, registry)
			if found = found || erased; err != nil {
				failures = append(failures, inFile(name, helperError(program, err)))
			}
		}
	}
	return found, failures
}

// erase asks first, since helpers do not agree on how erasing nothing ends.
func erase(program, registry string) (erased bool, err error) {
	run := helper.NewShellProgramFunc(program)
	for _, server := range spellings(registry) {
		found, err := helper.Get(run, server)
		if credentials.IsErrCredentialsNotFound(err) || err == nil && found.Secret == "" {
			continue
		} else if err == nil {
			err = helper.Erase(run, server)
		}
		if err != nil {
			return erased, err
		}
		erased = true
	}
	return erased, nil
}
