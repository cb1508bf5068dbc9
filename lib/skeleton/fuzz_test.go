package skeleton

import (
	"bytes"
	"cmp"
	"compress/flate"
	"errors"
	"os"
	"slices"
	"testing"
)

func FuzzJoinGivesTheStreamBack(f *testing.F) {
	f.Add([]byte("header"), []byte("content"), []byte("padding"), uint16(1))
	f.Add([]byte{}, []byte{}, []byte{0}, uint16(0))
	f.Add(make([]byte, 512), []byte{1}, []byte{}, uint16(5000)) // past maxPending
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, header, content, end []byte, headers uint16) {
		var skeleton, joined bytes.Buffer
		writer := NewWriter(&skeleton)
		header = header[:min(len(header), 512)]
		for range headers {
			writer.Write(header)
		}
		writer.File("f", int64(len(content)))
		writer.Write(end)
		if err := cmp.Or(writer.Close(), os.WriteFile(folder+"/f", content, 0o600), Join(&joined, bytes.NewReader(skeleton.Bytes()), folder)); err != nil {
			t.Fatal(err)
		} else if !bytes.Equal(joined.Bytes(), slices.Concat(bytes.Repeat(header, int(headers)), content, end)) {
			t.Fatalf("got %.200q", joined.Bytes())
		}
	})
}

func FuzzJoinStaysInItsFolder(f *testing.F) {
	for _, records := range []string{"\x01h\x01f\x02\x00\x00\x00", "\x00\x06../out\x02\x00\x00\x00", "\x00\x04link\x02\x00\x00\x00", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "\x00\xff\xff\x7f"} {
		f.Add([]byte(records))
	}
	const outside = "\xfe\xfd"
	top := f.TempDir()
	if err := errors.Join(os.Mkdir(top+"/in", 0o700), os.WriteFile(top+"/in/f", []byte("in"), 0o600),
		os.WriteFile(top+"/out", []byte(outside), 0o600), os.Symlink("../out", top+"/in/link")); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, records []byte) {
		var skeleton, joined bytes.Buffer
		compressor, _ := flate.NewWriter(&skeleton, flate.NoCompression)
		compressor.Write(records)
		compressor.Close()
		_ = Join(&joined, &skeleton, top+"/in")
		if bytes.IndexByte(joined.Bytes(), outside[0]) >= 0 && bytes.IndexByte(records, outside[0]) < 0 {
			t.Fatal("it has read a file outside")
		}
	})
}
