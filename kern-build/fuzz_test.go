package main

import (
	"os"
	"strings"
	"testing"

	"kern/lib/boxspec"
	kt "kern/lib/kerntest"
)

// A secret has an id and one source, of which a file is withheld from the context. Any id stays text, and no field of the line goes unread.
func FuzzSecret(f *testing.F) {
	for _, text := range []string{"id=f", "id=V", "id=a,src=f", `ID=a,"source=f"`, "id=a,type=env,src=V", "id=a,env=V,src=f", `a",env=V`, ""} {
		f.Add(text)
	}
	dir := f.TempDir()
	kt.Must(f, os.WriteFile(dir+"/f", []byte("in the file"), 0o600))
	f.Setenv("V", "in the variable")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(text, "/\r\n") { // no file outside the folder is opened
			return
		}
		t.Chdir(dir)
		read := func(text string) (id, content string, withheld bool, err error) {
			in := &inputs{withheld: map[[2]uint64]func(string){}}
			id, content, err = in.readSecret(text)
			return id, content, len(in.withheld) > 0, err
		}
		if id, content, withheld, err := read(text); err == nil {
			kt.Equal(t, "it has an id", id != "", true)
			kt.Equal(t, "it is withheld", withheld, content == "in the file")
			_, _, _, err := read(text + ",unknown=1")
			kt.Equal(t, "a further field is refused", err != nil, true)
		}
		for source, want := range map[string]string{"src=f": "in the file", "env=V": "in the variable"} {
			id, content, _, err := read(boxspec.JoinFields(source, "id=a"+text))
			kt.Must(t, err)
			kt.Equal(t, "the secret", [2]string{id, content}, [2]string{"a" + text, want})
		}
	})
}
