package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kern/kern-box/internal/flagtype"
	"kern/lib/boxspec"
	"kern/lib/boxstore"
	"kern/lib/imagename"
)

var filterKeys = []string{"name", "id", "label", "status", "health", "exited", "ancestor", "volume"}

// parseFilters returns what decides whether a box is listed. Asking for a status or an exit code implies all.
func parseFilters(texts []string, all bool) (keep func(*boxstore.Box) bool, err error) {
	filters, err := flagtype.ParseFilters(texts, filterKeys...)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(
		filters.Only("status", boxstore.Starting, boxstore.Running, boxstore.Paused, boxstore.Restarting, boxstore.Exited),
		filters.Only("health", boxstore.HealthStarting, boxstore.Healthy, boxstore.Unhealthy, "none"),
	); err != nil {
		return nil, err
	}
	for _, code := range filters["exited"] {
		if _, err := strconv.Atoi(code); err != nil {
			return nil, fmt.Errorf("--filter exited=%s: give an exit code", code)
		}
	}
	patterns := map[string]*regexp.Regexp{}
	for _, pattern := range filters["name"] {
		if patterns[pattern], err = regexp.Compile(pattern); err != nil {
			return nil, fmt.Errorf("--filter name: %w", err)
		}
	}
	all = all || filters["status"] != nil || filters["exited"] != nil
	return func(box *boxstore.Box) bool {
		spec, status := &box.Spec, &box.Status
		return (all || status.Alive()) && filters.Match(spec.Labels, func(key, value string) bool {
			switch key {
			case "name":
				return patterns[value].MatchString(box.Name)
			case "id":
				return strings.HasPrefix(spec.ID, value)
			case "status":
				return status.State == value
			case "health":
				return cmp.Or(status.Health, "none") == value
			case "exited":
				return !status.Alive() && strconv.Itoa(status.ExitCode) == value
			case "ancestor":
				return isImage(spec, value)
			default:
				return slices.ContainsFunc(spec.Mounts, func(m boxspec.Mount) bool { return m.Volume == value || m.Target == value })
			}
		})
	}, nil
}

func isImage(spec *boxspec.Spec, ref string) bool {
	hex := strings.TrimPrefix(ref, imagename.DigestPrefix)
	return flagtype.SameImage(spec.RootName(), ref) || len(hex) >= boxspec.IDLength && strings.HasPrefix(spec.ImageID, imagename.DigestPrefix+hex)
}
