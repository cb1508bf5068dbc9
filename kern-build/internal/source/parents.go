package source

import (
	"fmt"
	"path"
	"strings"
)

// FindWithParents is Find for COPY --parents. It returns one folder: the root, or the
// one before a "/./" in source, with only what the rest of source matches left in it.
func (r *Root) FindWithParents(source string, exclude *Filter) (Match, error) {
	pivot, pattern, ok := strings.Cut(source, "/./")
	if !ok {
		pivot, pattern = "/", source
	}
	if pattern = path.Join("/", pattern)[1:]; pattern == "" {
		pattern = "*"
	}
	// Everything is left out but the pattern, and then again what is to be excluded.
	patterns := []string{"**", "!" + pattern}
	if exclude != nil {
		patterns = append(patterns, exclude.patterns...)
	}
	only, err := NewFilter(patterns)
	if err != nil {
		return Match{}, err
	}
	matches, err := r.Find(escape(pivot), only)
	if err == nil && (len(matches) == 0 || len(matches[0].Children) == 0 && !HasWildcard(pattern)) {
		err = fmt.Errorf("%s is not in %s, or is left out", source, r.Name)
	}
	return append(matches, Match{})[0], err
}
