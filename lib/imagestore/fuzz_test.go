package imagestore

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kern/lib/imagename"
	"kern/lib/state"
)

var someID = "sha256:" + strings.Repeat("ab", 32)

// Whatever else the file holds, a name that is added is found, and no name leads out of the records.
func FuzzNames(f *testing.F) {
	for _, names := range []string{"", "docker.io/library/a:1 " + someID + " -\n", "docker.io/library/a:1 " + someID + " " + someID + " " + someID,
		"docker.io/library/a:1 sha256:../../format -\n", "\n\n torn", "a  b\r\n\x00\x00"} {
		f.Add(names, "a:1")
	}
	s := Open(state.Dir(f.TempDir()))
	if err := errors.Join(os.MkdirAll(s.recordsDir(), 0o700), os.MkdirAll(s.tempDir(), 0o700), os.WriteFile(s.recordPath(someID), nil, 0o600)); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, names, ref string) {
		if err := os.WriteFile(s.namesPath(), []byte(names), 0o600); err != nil {
			t.Fatal(err)
		}
		if found, err := s.find(ref); err == nil && !imagename.IsDigest(found.ID) {
			t.Fatalf("%q is %+v", ref, found)
		}
		if name, err := imagename.Parse(ref); err == nil {
			err := s.Tag(someID, name)
			if found, findErr := s.Find(name.String()); err != nil || findErr != nil || found.ID != someID {
				t.Fatalf("%s is %+v: %v, %v", name, found, err, findErr)
			}
		}
	})
}

func FuzzRecord(f *testing.F) {
	for _, layer := range []string{`{"blob":"` + someID + `","folder":"ab"}`, `{"blob":"sha256:../x","folder":"ab"}`, `{"blob":"` + someID + `","folder":".."}`, "null"} {
		f.Add(`{"id":"` + someID + `","manifest":"` + someID + `","layers":[` + layer + `]}`)
	}
	s := Open("/state")
	f.Fuzz(func(t *testing.T, record string) {
		image, _ := decodeRecord(someID, []byte(record))
		for _, layer := range image.Layers {
			if filepath.Dir(s.BlobPath(layer.Blob)) != s.blobsDir() || filepath.Dir(filepath.Join("/layers", layer.Folder)) != "/layers" || strings.ContainsAny(layer.Folder, ":,") {
				t.Fatalf("it takes %+v", layer)
			}
		}
	})
}
