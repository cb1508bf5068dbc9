package load

import (
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/compose-spec/compose-go/v2/template"
)

// Any key with a value of any shape is either refused in the name of its box, or gives that box's service.
func FuzzTOMLKeys(f *testing.F) {
	for key := range boxKeys {
		for _, value := range []string{`"a:b"`, `["a=1:2", "b,alias=c"]`, `{a = {b = 1}}`} {
			f.Add(key + " = " + value)
		}
	}
	f.Add("networks = ['a']\nnetwork-alias = 'b'\n[network.a]\nsubnet = '10.0.0.0/24'")
	f.Fuzz(func(t *testing.T, keys string) {
		text := "[box.web]\n" + keys
		var plain struct{ Box map[string]any }
		top, err := fromTOML(text)
		if _, syntaxErr := toml.Decode(text, &plain); err == nil && syntaxErr == nil && len(top["services"].(table)) != len(plain.Box) {
			t.Fatalf("it gives %v", top)
		} else if err != nil && syntaxErr == nil && !strings.ContainsAny(keys, "[\r") && !strings.HasPrefix(err.Error(), "[box.web]: ") {
			t.Fatal(err)
		}
	})
}

func FuzzDollarsStayText(f *testing.F) {
	for _, text := range []string{"echo $A $$ $(date)", "$", "$$$", "$ {A}"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "${") {
			return
		}
		if got, err := template.Substitute(escapeDollars(text).(string), func(string) (string, bool) { return "!", true }); err != nil || got != text {
			t.Fatalf("%q becomes %q, %v", text, got, err)
		}
	})
}
