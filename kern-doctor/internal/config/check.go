package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// bounds are the keys of profiles that a key of their pool bounds.
var bounds = []struct{ profile, pool string }{{"cpus", "cores"}, {"memory", "memory"}, {"size", "size"}}

// index checks that an entry is complete, and claims its token.
func (f *File) index(e *Entry) {
	for _, key := range e.Kind.Keys {
		// A key that was refused is most likely this one, misspelt.
		if _, set := e.Values[key.Name]; key.required && !set && len(e.statements) == 1+len(e.Values) {
			f.report(e.Line, "this [[%s]] has no %s; add %[2]s = \"...\"", e.Kind.Name, key.Name)
		}
	}
	line := e.Values[e.Kind.Keys[0].Name].Line
	isBuiltin := func(k *Kind) bool { return k.Pool == e.Kind.Name && k.Builtin == e.Name() }
	switch earlier := f.byToken[e.Token()]; {
	case e.Name() == "":
	case slices.ContainsFunc(Kinds, isBuiltin):
		f.report(line, "the backend %q is built in; give the pool another id", e.Name())
	case earlier != nil:
		f.report(line, "%s is already on line %d; use another name, or remove that one", e.Token(), earlier.Line)
	default:
		f.byToken[e.Token()] = e
	}
}

// checkBackend checks a profile against its pool.
func (f *File) checkBackend(e *Entry) {
	backend := e.Text("backend")
	if backend == "" || backend == e.Kind.Builtin {
		return
	}
	pool := f.pool(e)
	if pool == nil {
		backends := []string{e.Kind.Builtin}
		for _, other := range f.Entries {
			if other.Kind.Name == e.Kind.Pool && other.Name() != "" {
				backends = append(backends, other.Name())
			}
		}
		f.report(e.Values["backend"].Line, "unknown backend %q: no [[%s]] has that id; %s", backend, e.Kind.Pool, suggest(backend, backends))
		return
	}
	for _, key := range bounds {
		asked, most := e.Text(key.profile), pool.Text(key.pool)
		if asked != "" && amount(key.profile, asked) > amount(key.profile, most) {
			if asked == "0" {
				asked += " (no cap)"
			}
			f.report(e.Values[key.profile].Line, "%s = %s is more than pool %s has (%s = %s); ask for less, or enlarge the pool",
				key.profile, asked, backend, key.pool, most)
		}
	}
	if e.Text("pins") != "" && chipPath(pool) == "" {
		f.report(e.Values["pins"].Line, "pins needs a chip, and pool %s names none; give the pool a path such as \"/dev/gpiochip0\"", backend)
	}
}

// chipPath is the node of a gpio pool, if it has one. No pool stands for the host's first chip.
func chipPath(pool *Entry) string {
	if path := pool.Text("path"); path != "" {
		return path
	}
	number, prefixed := strings.CutPrefix(cmp.Or(pool.Text("id"), "gpio:0"), "gpio:")
	if _, err := strconv.ParseUint(number, 10, 16); err != nil || !prefixed {
		return ""
	}
	return "/dev/gpiochip" + number
}
