package idmap

import (
	"os"
	"slices"
	"testing"
)

// The kernel refuses a map that has a host id twice, and no id that the file grants may be lost.
func FuzzSubordinateIDs(f *testing.F) {
	for _, text := range []string{"me:100000:65536\n", "me:990:20\r\n1000:1000:5\nother:1:1\n", "me:1:0", "me:4294967290:10", "me:x", "me:5:10\nme:1:30"} {
		f.Add(text, uint32(1005))
	}
	file := f.TempDir() + "/subuid"
	f.Fuzz(func(t *testing.T, text string, id uint32) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		lacks := func(s span) bool { return id < s.first || uint64(id) >= uint64(s.first)+uint64(s.count) }
		granted, _ := subordinateSpans(file, "me", "1000")
		holders := slices.DeleteFunc(disjoint(granted, 1000), lacks)
		if want := id != 1000 && len(slices.DeleteFunc(granted, lacks)) > 0; len(holders) > 1 || (len(holders) == 1) != want {
			t.Fatalf("%d is in %v", id, holders)
		}
	})
}
