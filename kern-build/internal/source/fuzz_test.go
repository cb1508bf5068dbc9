package source

import (
	"path"
	"strings"
	"testing"

	"github.com/moby/patternmatcher/ignorefile"
)

// A folder is passed over only if nothing in it can be brought back.
func FuzzPruningHidesNothing(f *testing.F) {
	for _, patterns := range []string{"**\n!./src/a", "*\n!**/a", "src\n!s*/[a-c]", "*\n!src", "*\n!s?c/\\a", "[", "!", "*\n!src[^x]a"} {
		f.Add(patterns, "src/a")
	}
	f.Fuzz(func(t *testing.T, text, name string) {
		patterns, _ := ignorefile.ReadAll(strings.NewReader(text))
		filter, err := NewFilter(patterns)
		if name = path.Join("/", name)[1:]; err != nil || filter == nil || name == "" {
			return
		}
		root := &Root{ignore: filter}
		for dir := path.Dir(name); dir != "." && !root.verdict(name).matched; dir = path.Dir(dir) {
			if root.verdict(dir).matched && !filter.mayExceptBelow(dir) {
				t.Fatalf("%q keeps %q, but %q is passed over", patterns, name, dir)
			}
		}
	})
}
