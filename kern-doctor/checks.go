package main

import (
	"errors"
	"slices"
	"strings"

	"kern/lib/cli"
)

// A check tries one thing. Its error follows kern's form: the cause, a semicolon, the fix.
type check struct {
	name  string
	try   func() (detail string, err error)
	needs []string // earlier checks without which it would only fail in the same way
	vital bool     // no box starts without it
}

// A shortfall is an error of a vital check that does not stop every box.
type shortfall struct{ error }

func (s shortfall) Unwrap() error { return s.error }

const boxCheck = "box"

// checks has the cgroups after the box: making one may move this process, and the box must start from where the user's would.
func checks(place *workplace, profiles string) []check {
	inNamespace, withMounts := []string{"user_namespace"}, []string{"user_namespace", "mounts"}
	list := []check{
		{"state", place.open, nil, true},
		{"user_namespace", tryUserNamespace, nil, true},
		{"id_maps", tryIDMaps, inNamespace, true},
		{"mounts", tryMounts, inNamespace, true},
		{"overlay", place.tryOverlay, append([]string{"state"}, withMounts...), true},
		{"proc", tryProc, withMounts, true},
		{"loopback", tryLoopback, inNamespace, true},
		{"sys", trySys, append(withMounts, "loopback"), true},
		{"seccomp", trySeccomp, nil, true},
		{boxCheck, place.tryBox, []string{"state"}, true},
		{"cgroup", tryCgroup, nil, false},
	}
	for _, c := range controllers() {
		list = append(list, check{"cgroup_" + c.name, c.try, nil, false})
	}
	return append(list,
		check{"landlock", tryLandlock, nil, false},
		check{"veth", link{"veth", "CONFIG_VETH"}.try, []string{"user_namespace", "loopback"}, false},
		check{"bridge", link{"bridge", "CONFIG_BRIDGE"}.try, []string{"user_namespace", "loopback"}, false},
		check{"profiles", func() (string, error) { return readProfiles(profiles) }, nil, false},
	)
}

func (c check) run(earlier report) finding {
	if i := slices.IndexFunc(c.needs, func(name string) bool { return earlier.status(name) == failed }); i >= 0 {
		return finding{Name: c.name, Status: skipped, Detail: "needs " + c.needs[i]}
	}
	detail, err := c.try()
	if err == nil {
		return finding{Name: c.name, Status: passed, Detail: detail}
	}
	f := finding{Name: c.name, Status: warning}
	if _, partly := errors.AsType[shortfall](err); c.vital && !partly {
		f.Status = failed
	}
	f.Detail, f.Fix, _ = strings.Cut(err.Error(), "; ")
	if hinted, ok := errors.AsType[*cli.Hinted](err); ok {
		f.Fix = strings.TrimSpace(f.Fix + "\n" + hinted.Hint)
	}
	return f
}
