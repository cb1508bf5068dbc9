package device

import (
	"path"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, text := range []string{"/dev/a", "/dev/a:/dev/b/../c:rwm", "/dev/a:r", "/dev/a:", "a", "/a:/b:/c"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		granted, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(granted.Path + ":" + granted.Target() + ":rw"); err != nil || again != granted || path.Join("/", granted.Target()) != granted.Target() {
			t.Fatalf("%q gives %+v, and then %+v, %v", text, granted, again, err)
		}
	})
}
