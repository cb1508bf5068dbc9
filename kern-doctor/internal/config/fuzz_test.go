package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

// Reading statement by statement must see what the library sees in the whole, and cutting an entry out must take just that one.
func FuzzFile(f *testing.F) {
	for _, text := range []string{
		"[[vcpu]] # big\nname = \"heavy\"\ncpus = 1.5\nmemory = '1g'\n\n[[vdisk]]\nname = \"\"\"d\"\"\"\nsize = \"1g\"",
		"\ufeff[[cpu]]\r\nid = \"0\"\r\n[[vcpu]]\r\nname = 'a'\r\nbackend = \"cpu:0\"\r\n",
		"[[vgpio]]\nname = \"s\"\npins = [\n 1, # one ]\n 2,\n]\n", "vcpu = [{name = \"a\"}]", "[vcpu]\nnmae = 1", "a = [[[[[[[[[[[[[[[[[[", "",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file := parse("f", text)
		for _, problem := range file.Problems {
			if problem.Line < 1 || problem.Line > 1+strings.Count(text, "\n") {
				t.Fatalf("no such line: %v", problem)
			}
		}
		if len(file.Problems) > 0 {
			return
		}
		var whole map[string][]map[string]any
		if _, err := toml.Decode(text, &whole); err != nil {
			t.Fatal(err)
		}
		for _, e := range file.Entries {
			table := whole[e.Kind.Name][0]
			if whole[e.Kind.Name] = whole[e.Kind.Name][1:]; len(table) != len(e.Values) || fmt.Sprint(table[e.Kind.Keys[0].Name]) != e.Name() {
				t.Fatalf("%v is read as %v", table, e.Values)
			}
			if rest := parse("f", e.cut(text, file.newline())); len(rest.Entries) != len(file.Entries)-1 || rest.byToken[e.Token()] != nil {
				t.Fatalf("without %s it is %q", e.Token(), rest.text)
			}
		}
		for kind, tables := range whole {
			if len(tables) > 0 {
				t.Fatalf("%s %v is not read", kind, tables)
			}
		}
	})
}
