package tarcopy

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	kt "kern/lib/kerntest"
)

// Each three bytes are an entry: its kind, its name and its target. All paths stay within the test's own folder.
func FuzzUnpackStaysInItsFolder(f *testing.F) {
	for _, entries := range []string{"\x02\x00\x04\x00\x02\x00", "\x02\x00\x06\x01\x00\x00\x00\x02\x00", "\x03\x01\x05\x00\x01\x00", "\x01\x00\x00\x02\x00\x04\x00\x00\x00", "\x00\x05\x00"} {
		f.Add([]byte(entries), true)
		f.Add([]byte(entries), false)
	}
	f.Fuzz(func(t *testing.T, entries []byte, merging bool) {
		top := t.TempDir()
		if err := errors.Join(os.Mkdir(top+"/in", 0o755), os.Mkdir(top+"/out", 0o755), os.WriteFile(top+"/out/f", nil, 0o644)); err != nil {
			t.Fatal(err)
		}
		paths := []string{"a", "b", "a/f", "b/a/f", "../out", "../out/f", top + "/out", "a/../../out/f", "."}
		var archive kt.Layer
		for entry := range slices.Chunk(entries[:len(entries)/3*3], 3) {
			name, target := paths[int(entry[1])%(len(paths)-1)], paths[int(entry[2])%len(paths)]
			archive = append(archive, []kt.File{kt.Regular(name, "x", 0o600), kt.Dir(name, 0o700), kt.Symlink(name, target), kt.Hardlink(name, target)}[entry[0]%4])
		}
		outside := func() (stats [2]unix.Stat_t) {
			for i, name := range []string{"/out", "/out/f"} {
				unix.Lstat(top+name, &stats[i])
				stats[i].Atim = unix.Timespec{}
			}
			return stats
		}
		before := outside()
		in, _ := os.Open(top + "/in")
		defer in.Close()
		_ = (&Unpacker{Merging: merging, Replacing: merging}).Unpack(int(in.Fd()), bytes.NewReader(archive.Tar(t)))
		if outside() != before {
			t.Fatalf("%+v has changed something outside", archive)
		}
	})
}
