package main

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"kern/lib/argfile"
	"kern/lib/imagestore"
	"kern/lib/kerntest"
)

// What is read is just what argfile writes for those arguments, so the two ends cannot differ on where one stops.
func FuzzArgsFile(f *testing.F) {
	for _, content := range []string{"", "\x00", "-e\x00A=1\n2\x00", "--args\x003\x00", "a\x00\x00b", "\xff\x00\x00"} {
		f.Add(content)
	}
	read := func(t *testing.T, file *os.File) ([]string, error) {
		defer file.Close()
		inherited, err := unix.Dup(int(file.Fd()))
		kerntest.Must(t, err)
		return readArgs([]string{"--args", strconv.Itoa(inherited), "last"})
	}
	f.Fuzz(func(t *testing.T, content string) {
		file, err := argfile.New(nil)
		kerntest.Must(t, err)
		_, err = file.WriteAt([]byte(content), 0)
		kerntest.Must(t, err)
		args, err := read(t, file)
		if kerntest.Equal(t, "whether it is taken", err == nil, strings.HasSuffix(content, "\x00")); err == nil {
			kerntest.Equal(t, "the arguments, joined", strings.Join(args, "\x00"), content+"last")
			kerntest.Equal(t, "their number", len(args), strings.Count(content, "\x00")+1)
		}

		file, err = argfile.New([]string{content, ""})
		if kerntest.Equal(t, "whether it is written", err == nil, !strings.Contains(content, "\x00")); err == nil {
			if args, err := read(t, file); !slices.Equal(args, []string{content, "", "last"}) {
				t.Fatalf("%q comes back as %q, and %v", content, args, err)
			}
		}
	})
}

// A command reaches the shell unchanged unless it is a list that starts with CMD, whose words then reach no shell.
func FuzzHealthCmd(f *testing.F) {
	for _, text := range []string{"true", `[ "$X" ]`, `["CMD", "/app", "a b"]`, `["CMD"]`, `["CMD", ""]`, `["NONE"]`, "NONE", `["CMD", 1]`, "null"} {
		f.Add(text)
	}
	probe := func(text string) []string {
		health, err := (&serviceOptions{healthCmd: text}).health(imagestore.Healthcheck{Test: []string{"CMD", "of-the-image"}})
		if err != nil {
			return nil
		}
		return health.Args
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" {
			return
		}
		var list []string
		want := []string{"/bin/sh", "-c", text}
		if json.Unmarshal([]byte(text), &list) == nil && len(list) > 1 && list[0] == "CMD" {
			if want = list[1:]; want[0] == "" {
				want = nil
			}
		}
		if got := probe(text); !slices.Equal(got, want) {
			t.Fatalf("%q runs %q", text, got)
		}
		encoded, _ := json.Marshal([]string{"CMD", text, "", text}) // as compose does
		if got := probe(string(encoded)); utf8.ValidString(text) && !slices.Equal(got, []string{text, "", text}) {
			t.Fatalf("%s runs %q", encoded, got)
		}
	})
}
