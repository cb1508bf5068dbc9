package boxlog

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"kern/lib/boxspec"
)

func tail(t *testing.T, box string, lines int) (output []byte) {
	reader := NewReader(box)
	defer reader.moveTo(nil, 0)
	if err := errors.Join(reader.Seek(lines, time.Time{}), reader.Read(func(_ Stream, _ time.Time, part []byte) error {
		output = append(output, part...)
		return nil
	})); err != nil {
		t.Fatal(err)
	}
	return output
}

// However output is cut into writes and segments, it comes back whole, and so do its last lines.
func FuzzWriteThenRead(f *testing.F) {
	f.Add([]byte("one\ntwo\n\nfour"), uint8(2), uint8(2))
	f.Add(bytes.Repeat([]byte("line\n"), 100), uint8(4), uint8(30))
	f.Add([]byte("\n"), uint8(0), uint8(0))
	f.Fuzz(func(t *testing.T, output []byte, chunk, lines uint8) {
		box, output := t.TempDir(), output[:min(len(output), 600)]
		writer, err := OpenWriter(box, boxspec.LogLimits{FileSize: 300, Files: 1000})
		if err != nil {
			t.Fatal(err)
		}
		defer os.NewFile(uintptr(writer.data), "").Close()
		defer os.NewFile(uintptr(writer.index), "").Close()
		for part := range slices.Chunk(output, 1+int(chunk)) {
			if _, err := writer.Write(part); err != nil {
				t.Fatal(err)
			}
		}
		all := slices.Collect(bytes.Lines(output))
		if got := tail(t, box, -1); !bytes.Equal(got, output) {
			t.Fatalf("got %q", got)
		} else if got, want := tail(t, box, int(lines)), bytes.Join(all[max(0, len(all)-int(lines)):], nil); !bytes.Equal(got, want) {
			t.Fatalf("the last %d lines are %q, not %q", lines, got, want)
		}
	})
}

// Whatever a power cut makes of the index, no output is hidden or repeated.
func FuzzDamagedIndex(f *testing.F) {
	first, second, beyond, early := entry{1, 0, 0, Stdout}.encode(), entry{2, 0, 4, Stderr}.encode(), entry{3, 0, 99, Stdout}.encode(), entry{-1 << 40, 0, -5, 9}.encode()
	for _, index := range [][]byte{nil, first[:7], slices.Concat(first[:], second[:], beyond[:]), slices.Concat(second[:], make([]byte, 48)), slices.Concat(early[:], second[:])} {
		f.Add(index)
	}
	box := f.TempDir()
	f.Fuzz(func(t *testing.T, index []byte) {
		const output = "one\ntwo\nthree\n"
		dir := box + "/" + Dir
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(dataPath(dir, 1), []byte(output), 0o600), os.WriteFile(indexPath(dir, 1), index, 0o600)); err != nil {
			t.Fatal(err)
		}
		if all, last := tail(t, box, -1), tail(t, box, 1); string(all) != output || string(last) != "three\n" {
			t.Fatalf("got %q, and as the last line %q", all, last)
		}
	})
}

func FuzzLimits(f *testing.F) {
	for _, option := range []string{"max-size=1k", "max-size=2g", "max-file=0", "max-file=3", "other=1"} {
		f.Add(option)
	}
	f.Fuzz(func(t *testing.T, option string) {
		if limits, err := ParseLimits([]string{option}); err == nil && (limits.Files < 1 || limits.FileSize <= entrySize || limits.FileSize+mostInAPipe >= 1<<31) {
			t.Fatalf("%q gives %+v", option, limits)
		}
	})
}
