package imagestore

import (
	"errors"
	"os"
	"testing"
	"time"

	"kern/lib/state"
)

func TestAnImageIsPublishedThoughItIsRemovedJustBefore(t *testing.T) {
	s, image := Open(state.Dir(t.TempDir())), Image{ID: someID, Manifest: someID}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	w, err := s.Write(func(err error) { t.Error(err) })
	must(errors.Join(err, os.WriteFile(s.BlobPath(someID), nil, 0o600)))
	first, err := w.Draft(image, "flat")
	must(err)
	must(first.Publish(image, nil))
	first.Close()

	second, err := w.Draft(image, "flat")
	must(err)
	published := make(chan error)
	must(s.exclusively(func() error {
		go func() { published <- second.Publish(image, nil) }()
		time.Sleep(100 * time.Millisecond) // for it to see the record, and wait for the lock
		return os.Remove(s.recordPath(someID))
	}))
	must(<-published)
	_, err = s.Use(someID)
	must(err)
}
