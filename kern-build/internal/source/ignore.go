package source

import (
	"fmt"
	"path"
	"strings"
	"sync"

	"github.com/moby/patternmatcher"
)

// A Filter tells which paths a list of patterns, as in .dockerignore, matches. A nil one matches none.
type Filter struct {
	patterns   []string
	matchers   sync.Pool  // since one compiles its patterns as it goes
	exceptions [][]string // the parts of each pattern that starts with !
}

// NewFilter checks the patterns.
func NewFilter(patterns []string) (*Filter, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	f := &Filter{patterns: patterns}
	for _, pattern := range patterns {
		// Alone and as it stands, or the matcher might skip it.
		if _, err := patternmatcher.MatchesOrParentMatches("x", []string{strings.TrimPrefix(pattern, "!")}); err != nil || pattern == "!" {
			return nil, fmt.Errorf("the pattern %q is not valid", pattern)
		}
		if rest, ok := strings.CutPrefix(pattern, "!"); ok {
			f.exceptions = append(f.exceptions, strings.Split(path.Clean(rest), "/"))
		}
	}
	if _, err := patternmatcher.New(patterns); err != nil {
		return nil, fmt.Errorf("a pattern is not valid: %w", err)
	}
	f.matchers.New = func() any {
		matcher, _ := patternmatcher.New(patterns)
		return matcher
	}
	return f, nil
}

// A verdict is what a filter says of a path, and saves work on those below it.
type verdict struct {
	matched bool
	info    patternmatcher.MatchInfo
}

// judge takes a relative path, and the verdict on its folder if that is known.
func (f *Filter) judge(name string, parent verdict) (v verdict) {
	if f == nil || name == "." {
		return v
	}
	matcher := f.matchers.Get().(*patternmatcher.PatternMatcher)
	defer f.matchers.Put(matcher)
	v.matched, v.info, _ = matcher.MatchesUsingParentResults(name, parent.info) // the patterns have been checked
	return v
}

// mayExceptBelow reports whether something in a matched folder could be left unmatched.
func (f *Filter) mayExceptBelow(dir string) bool {
	for _, exception := range f.exceptions {
		if mayMatchBelow(exception, dir) {
			return true
		}
	}
	return false
}

func mayMatchBelow(pattern []string, dir string) bool {
	for part := range strings.SplitSeq(dir, "/") {
		if len(pattern) == 0 || strings.Contains(pattern[0], "**") || strings.Contains(pattern[0], "[") { // a class can match a slash
			return len(pattern) > 0
		} else if matched, err := path.Match(pattern[0], part); !matched && err == nil {
			return false
		}
		pattern = pattern[1:]
	}
	return len(pattern) > 0
}
