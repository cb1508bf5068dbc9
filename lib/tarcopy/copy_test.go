package tarcopy

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	kt "kern/lib/kerntest"
)

func TestRelayKeepsEachContentWithItsHeader(t *testing.T) {
	random := kt.Random(t)
	contents := make([][]byte, 3000)
	for i := range contents {
		if contents[i] = bytes.Repeat(fmt.Append(nil, i), random.IntN(100)); i%500 == 0 {
			contents[i] = bytes.Repeat(fmt.Append(nil, i), 3*bufferSize)
		}
	}
	err := relayEntries(func(out Writer) (err error) {
		for i, content := range contents {
			err = errors.Join(err, out.WriteHeader(&tar.Header{Uid: i}))
			for rest := bytes.NewBuffer(content); rest.Len() > 0; {
				out.Write(rest.Next(1 + random.IntN(bufferSize)))
			}
		}
		return err
	}, func(in entryReader) error {
		for i, want := range contents {
			if header, err := in.Next(); err != nil || header.Uid != i {
				return fmt.Errorf("header %d: %v, %v", i, header, err)
			} else if i%7 == 0 { // left unread
				continue
			} else if got, err := io.ReadAll(in); err != nil || !bytes.Equal(got, want) {
				return fmt.Errorf("content %d: %.40q, %v", i, got, err)
			}
		}
		_, err := in.Next()
		return err
	})
	if err != io.EOF {
		t.Fatal(err)
	}
}

func TestAFailureOnEitherSideEndsACopy(t *testing.T) {
	dir, _ := os.Open(t.TempDir())
	defer dir.Close()
	broken := errors.New("broken")
	err := new(Unpacker).Copy(int(dir.Fd()), func(out Writer) error {
		out.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: "part", Size: 2})
		out.Write([]byte{1})
		return broken
	})
	if left, _ := dir.Readdirnames(0); !errors.Is(err, broken) || len(left) > 0 {
		t.Errorf("a failed read gave %v, and left %q", err, left)
	}
	err = new(Unpacker).Copy(int(dir.Fd()), func(out Writer) error {
		for out.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: "../out"}) == nil {
		}
		return broken
	})
	if err == nil || !strings.Contains(err.Error(), "leads out") {
		t.Errorf("a failed write gave %v", err)
	}
}

func TestAReplacedLinkIsNoLongerFollowed(t *testing.T) {
	dir, _ := os.Open(t.TempDir())
	defer dir.Close()
	archive := kt.Layer{kt.Dir("new", 0o755), kt.Symlink("l", "."), kt.Symlink("l/l", "new"), kt.Regular("l/f", "", 0o644)}
	err := (&Unpacker{Merging: true}).Unpack(int(dir.Fd()), bytes.NewReader(archive.Tar(t)))
	if _, statErr := os.Stat(dir.Name() + "/new/f"); err != nil || statErr != nil {
		t.Fatal(err, statErr)
	}
}
