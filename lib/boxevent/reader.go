package boxevent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"

	"kern/lib/state"
)

// A Reader reads the log from its start, and can be asked again as it grows.
type Reader struct {
	dir     state.Dir
	file    *os.File
	partial []byte
}

// NewReader returns a reader at the oldest event.
func NewReader(dir state.Dir) *Reader {
	older, _ := os.Open(dir.Path(OlderFile)) // there is none before the first rotation
	return &Reader{dir: dir, file: older}
}

// Read emits every event up to the present end.
func (r *Reader) Read(emit func(Event) error) error {
	// Opened first: once another file has the name, the one being read has stopped growing.
	current, err := os.Open(r.dir.Path(File))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := r.drain(emit); err != nil || current == nil {
		return err
	}
	before, _ := r.file.Stat()
	if now, err := current.Stat(); err != nil || os.SameFile(before, now) {
		return cmp.Or(err, current.Close())
	}
	r.file.Close()
	r.file, r.partial = current, nil
	return r.drain(emit)
}

func (r *Reader) drain(emit func(Event) error) error {
	if r.file == nil {
		return nil
	}
	more, err := io.ReadAll(r.file)
	if err != nil {
		return err
	}
	content := append(r.partial, more...)
	whole := bytes.LastIndexByte(content, '\n') + 1
	r.partial = bytes.Clone(content[whole:])
	for line := range bytes.Lines(content[:whole]) {
		var event Event
		if json.Unmarshal(line, &event) != nil { // torn by a full disk
			continue
		}
		if err := emit(event); err != nil {
			return err
		}
	}
	return nil
}
