package flagtype

import "testing"

func FuzzDuration(f *testing.F) {
	for _, text := range []string{"30", "1.5", "1m30s", "0", "-1", "-1s", "", ".", "9999999999999"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var d, again Duration
		if d.Set(text) == nil && (d < 0 || again.Set(d.String()) != nil || again != d) {
			t.Fatalf("%q is %d, and then %d", text, d, again)
		}
	})
}

func FuzzALabelMatchesItsOwnFilter(f *testing.F) {
	for _, text := range []string{"a", "a=", "a=b=c", "=b", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		labels, err := ParseLabels([]string{text})
		if err != nil {
			return
		}
		if filters, err := ParseFilters([]string{"label=" + text}, "label"); err != nil || !filters.Match(labels, nil) || filters.Match(nil, nil) {
			t.Fatalf("%q gives %q and %q, %v", text, labels, filters, err)
		}
	})
}
