package cli

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func FuzzMoment(f *testing.F) {
	for _, text := range []string{"10m", "1700000000", "1700000000.5", "2027-01-02", "2027-01-02T15:04:05+02:00", "2027-01-02 15:04:05", "99999999999", "", "-1h"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var m, again Moment
		if m.Set(text) != nil {
			return
		}
		if seconds, err := strconv.ParseUint(text, 10, 63); err == nil && m.Unix() != int64(seconds) {
			t.Fatalf("%q is %v", text, m.Time)
		}
		if written := m.UTC().Format(time.RFC3339Nano); strings.Index(written, "-") == 4 && (again.Set(written) != nil || !again.Equal(m.Time)) {
			t.Fatalf("%q is %v, and then %v", text, m.Time, again.Time)
		}
	})
}
