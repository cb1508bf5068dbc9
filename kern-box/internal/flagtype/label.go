package flagtype

import (
	"fmt"
	"slices"
	"strings"

	"kern/lib/imagename"
)

// ParseLabels parses each KEY[=VALUE].
func ParseLabels(texts []string) (map[string]string, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	labels := map[string]string{}
	for _, text := range texts {
		key, value, _ := strings.Cut(text, "=")
		if key == "" {
			return nil, fmt.Errorf("--label %s: write KEY=VALUE", text)
		}
		labels[key] = value
	}
	return labels, nil
}

// Filters are the values of --filter KEY=VALUE, by key.
type Filters map[string][]string

// ParseFilters refuses a key that is not among those known.
func ParseFilters(texts []string, known ...string) (Filters, error) {
	filters := Filters{}
	for _, text := range texts {
		key, value, _ := strings.Cut(text, "=")
		if value == "" || !slices.Contains(known, key) {
			return nil, fmt.Errorf("--filter %s: write KEY=VALUE, where KEY is one of %s", text, strings.Join(known, ", "))
		}
		filters[key] = append(filters[key], value)
	}
	return filters, nil
}

// Only refuses a value for key that is not among those known, since it could never match.
func (f Filters) Only(key string, known ...string) error {
	for _, value := range f[key] {
		if !slices.Contains(known, value) {
			return fmt.Errorf("--filter %s=%s: use one of %s", key, value, strings.Join(known, ", "))
		}
	}
	return nil
}

// Match applies Docker's rule: every key must match, by any one of its values, but every label must.
func (f Filters) Match(labels map[string]string, matches func(key, value string) bool) bool {
	for key, values := range f {
		if key != "label" {
			if !slices.ContainsFunc(values, func(value string) bool { return matches(key, value) }) {
				return false
			}
			continue
		}
		for _, label := range values {
			name, want, exact := strings.Cut(label, "=")
			if value, has := labels[name]; !has || exact && value != want {
				return false
			}
		}
	}
	return true
}

// SameImage reports whether a filter's value is what a box's root was called, however it is spelt.
func SameImage(root, value string) bool {
	have, haveErr := imagename.Parse(root)
	want, wantErr := imagename.Parse(value)
	return root == value || haveErr == nil && wantErr == nil && have == want
}
