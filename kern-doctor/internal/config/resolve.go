package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"kern/lib/boxspec"
	"kern/lib/device"
)

// Resolve composes the profiles that the tokens name, for use on this host.
func (f *File) Resolve(tokens []string) (boxspec.Profiles, error) {
	profiles := boxspec.Profiles{Limits: map[string]string{}, Disks: []boxspec.Disk{}, Devices: []boxspec.Device{}}
	entries, err := f.usable(tokens)
	if err != nil {
		return profiles, err
	}
	for _, e := range entries {
		poolLimits(profiles.Limits, f.pool(e))
	}
	taken := map[*Entry]int64{}
	for i, e := range entries {
		for _, flag := range boxspec.LimitFlags {
			if _, set := e.Values[flag.Name]; set {
				profiles.Limits[flag.Name] = e.Text(flag.Name)
			}
		}
		if e.Kind.Name == "vdisk" && !slices.Contains(entries[:i], e) {
			pool := f.pool(e)
			size, _ := boxspec.ParseSize(e.Text("size"))
			if taken[pool] += size; float64(taken[pool]) > amount("size", pool.Text("size")) {
				return profiles, f.problem(e.Line, "with %s, the disks take more than pool %s has (size = %s); use fewer, or enlarge the pool", e.Token(), pool.Name(), pool.Text("size"))
			}
			profiles.Disks = append(profiles.Disks, boxspec.Disk{Name: e.Name(), Size: size, Pool: pool.Text("path")})
		}
		for _, g := range f.grants(e) {
			at := slices.IndexFunc(profiles.Devices, func(d boxspec.Device) bool { return d.Path == g.Path })
			if at < 0 {
				profiles.Devices = append(profiles.Devices, g.Device)
			} else if g.Note != "" {
				profiles.Devices[at] = g.Device
			}
		}
	}
	return profiles, nil
}

// usable finds the profiles, and fails unless this host has what they need.
func (f *File) usable(tokens []string) (entries []*Entry, err error) {
	for _, token := range tokens {
		kind, _, err := splitToken(token)
		if err != nil {
			return nil, err
		}
		if kind.IsPool() {
			return nil, fmt.Errorf("%.80s names a pool; give a profile, such as v%s:NAME", token, kind.Name)
		}
		e, err := f.find(token)
		if err != nil {
			return nil, err
		}
		if refused, missing := f.CheckHost(e); len(refused)+len(missing) > 0 {
			return nil, slices.Concat(refused, missing)[0]
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// poolLimits sets a cpu pool's bounds as limits, which hold where no profile sets its own.
func poolLimits(limits map[string]string, pool *Entry) {
	if cores, err := strconv.ParseFloat(pool.Text("cores"), 64); err == nil && cores < float64(runtime.NumCPU()) {
		limits["cpus"] = pool.Text("cores")
	}
	if memory := pool.Text("memory"); memory != "" {
		limits["memory"] = memory
	}
}

type grant struct {
	boxspec.Device
	line int
}

func (f *File) grants(e *Entry) (grants []grant) {
	for _, class := range deviceClasses {
		for _, path := range e.Values[class].Items {
			grants = append(grants, grant{boxspec.Device{Path: filepath.Clean(path)}, e.Values[class].Line})
		}
	}
	if e.Text("pins") != "" {
		chip := boxspec.Device{Path: filepath.Clean(chipPath(f.pool(e))), Note: "the box gets every line of this chip, not only the pins that are listed"}
		grants = append(grants, grant{chip, e.Values["pins"].Line})
	}
	return grants
}

// CheckHost says what keeps a profile from being used here: devices that no box
// may have, and things that another host, or this one later, may well have.
func (f *File) CheckHost(e *Entry) (refused, missing []Problem) {
	for _, g := range f.grants(e) {
		if _, err := device.Check(g.Path); errors.Is(err, device.ErrRefused) {
			refused = append(refused, f.problem(g.line, "%s: %v", e.Token(), err))
		} else if err != nil {
			missing = append(missing, f.problem(g.line, "%s: %v", e.Token(), err))
		}
	}
	if pool := f.pool(e); pool != nil && pool.Kind.Name == "disk" {
		// The slash makes a file an error too.
		if _, err := os.Stat(pool.Text("path") + "/"); err != nil {
			missing = append(missing, f.problem(pool.Values["path"].Line, "%s: folder %s of pool %s: %v; create it, or correct the path",
				e.Token(), pool.Text("path"), pool.Name(), errors.Unwrap(err)))
		}
	}
	sortByLine(refused)
	sortByLine(missing)
	return refused, missing
}
