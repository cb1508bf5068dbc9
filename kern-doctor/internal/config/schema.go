package config

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"kern/lib/boxspec"
	"kern/lib/spelling"
)

// A Kind is a table that the file may have any number of.
type Kind struct {
	Name    string
	Pool    string // of a profile: the kind that its backend names
	Builtin string // of a profile: the backend that needs no pool, and the default
	Keys    []Key  // the first one names the entry
}

// A Key is one setting of a Kind, and a flag of kern config add.
type Key struct {
	Name, Short, Usage string
	List               bool

	numeric  bool // a TOML number will do as well as a string
	required bool
	check    func(text string) error
}

const (
	maxName     = 64
	minDiskSize = 1 << 20
)

var (
	idKey      = Key{Name: "id", required: true, check: checkID}
	nameKey    = Key{Name: "name", required: true, check: func(text string) error { return boxspec.CheckName(text, maxName) }}
	backendKey = Key{Name: "backend", Usage: "draw on the pool with this `ID`", check: checkID}
	sizeKey    = Key{Name: "size", Usage: "the `SIZE` of a vdisk, or the most that a disk pool gives", numeric: true, check: checkDiskSize}
	pathKey    = Key{Name: "path", Usage: "the `PATH` of a disk pool's folder, or of a gpio pool's chip", check: checkPath}
	coresKey   = Key{Name: "cores", Usage: "the most that a cpu pool gives, `N` cores", numeric: true, check: poolLimit("cpus")}
	pinsKey    = Key{Name: "pins", Usage: "use the GPIO lines in `LIST`, which grants their whole chip", List: true, numeric: true, check: checkPin}

	deviceClasses = []string{"i2c", "spi", "uart", "camera", "audio", "input", "extra"}
)

// Kinds are the tables of the file.
var Kinds = []*Kind{
	{Name: "vcpu", Pool: "cpu", Builtin: "host", Keys: append([]Key{nameKey, backendKey}, limitKeys()...)},
	{Name: "vdisk", Pool: "disk", Builtin: "ram", Keys: []Key{nameKey, backendKey, required(sizeKey)}},
	{Name: "vgpio", Pool: "gpio", Builtin: "host", Keys: slices.Concat([]Key{nameKey, backendKey}, deviceKeys(), []Key{pinsKey})},
	{Name: "cpu", Keys: []Key{idKey, coresKey, {Name: "memory", numeric: true, check: poolLimit("memory")}}},
	{Name: "disk", Keys: []Key{idKey, required(pathKey), sizeKey}},
	{Name: "gpio", Keys: []Key{idKey, pathKey}},
}

func required(key Key) Key {
	key.required = true
	return key
}

func limitKeys() (keys []Key) {
	for _, flag := range boxspec.LimitFlags {
		check := func(text string) error { return new(boxspec.Limits).Set(flag.Name, text) }
		keys = append(keys, Key{Name: flag.Name, Short: flag.Short, Usage: flag.Usage, numeric: true, check: check})
	}
	return keys
}

func deviceKeys() (keys []Key) {
	for _, class := range deviceClasses {
		keys = append(keys, Key{Name: class, Usage: "grant the " + class + " device at `PATH`; repeatable", List: true, check: checkPath})
	}
	return keys
}

// IsPool tells a pool from a profile.
func (k *Kind) IsPool() bool { return k.Pool == "" }

func findKind(name string) (*Kind, error) {
	var names []string
	for _, kind := range Kinds {
		if kind.Name == name {
			return kind, nil
		}
		names = append(names, kind.Name)
	}
	return nil, errors.New(suggest(name, names))
}

func (k *Kind) findKey(name string) (Key, error) {
	var names []string
	for _, key := range k.Keys {
		if key.Name == name {
			return key, nil
		}
		names = append(names, key.Name)
	}
	return Key{}, fmt.Errorf("[[%s]] has no key %.80q; %s", k.Name, name, suggest(name, names))
}

func splitToken(token string) (*Kind, string, error) {
	kindName, name, _ := strings.Cut(token, ":")
	if name == "" {
		return nil, "", fmt.Errorf("%.80q is not KIND:NAME; write it like vcpu:heavy", token)
	}
	kind, err := findKind(kindName)
	if err != nil {
		return nil, "", fmt.Errorf("unknown kind in %.80q; %w", token, err)
	}
	return kind, name, nil
}

// poolToken spares an id such as cpu:0 a second prefix.
func poolToken(kind, id string) string { return kind + ":" + strings.TrimPrefix(id, kind+":") }

// nearest also sees through a wrong case, and '_' for '-'.
func nearest(word string, candidates []string) (string, bool) {
	if near, ok := spelling.Nearest(word, candidates); ok {
		return near, true
	}
	return spelling.Nearest(strings.ReplaceAll(strings.ToLower(word), "_", "-"), candidates)
}

func suggest(word string, candidates []string) string {
	if near, ok := nearest(word, candidates); ok {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return fmt.Sprintf("use one of: %.200s", strings.Join(candidates, ", "))
}

func checkID(text string) error {
	if boxspec.CheckName(strings.ReplaceAll(text, ":", "-"), maxName) != nil {
		return fmt.Errorf("use up to %d letters, digits, ':', '_', '.' and '-', starting with a letter or digit", maxName)
	}
	return nil
}

func checkPath(text string) error {
	if !filepath.IsAbs(text) || strings.ContainsFunc(text, unicode.IsControl) || slices.Contains(strings.Split(text, "/"), "..") {
		return errors.New("give the whole path, from /, without '..' or control characters")
	}
	return nil
}

func checkDiskSize(text string) error {
	size, err := boxspec.ParseSize(text)
	if err == nil && size < minDiskSize {
		return errors.New("the least is 1m; a bare number is bytes")
	}
	return err
}

func checkPin(text string) error {
	if _, err := strconv.ParseUint(text, 10, 16); err != nil {
		return errors.New("give line numbers, such as [17, 27]")
	}
	return nil
}

func poolLimit(flag string) func(string) error {
	return func(text string) error {
		if err := new(boxspec.Limits).Set(flag, text); err != nil {
			return err
		}
		if math.IsInf(amount(flag, text), 1) {
			return errors.New("give more than 0, or leave the key out for no bound")
		}
		return nil
	}
}

// amount is a checked value of cpus, memory or size. No cap is infinite.
func amount(key, text string) float64 {
	n, _ := strconv.ParseFloat(text, 64)
	if key != "cpus" {
		size, _ := boxspec.ParseSize(text)
		n = float64(size)
	}
	if n == 0 {
		return math.Inf(1)
	}
	return n
}
