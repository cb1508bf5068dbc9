package image

import (
	"regexp"
	"testing"
)

// The keys of ExposedPorts have the form that the image specification gives them.
func FuzzExpose(f *testing.F) {
	for _, text := range []string{"80", "53/UDP", "8000-8002/sctp", "127.0.0.1:8080:80", "080", "2-1", "65536", "80/", ""} {
		f.Add(text)
	}
	key := regexp.MustCompile(`^(0|[1-9][0-9]{0,4})/(tcp|udp|sctp)$`)
	f.Fuzz(func(t *testing.T, text string) {
		s := Settings{Image: new(Image)}
		if err := s.expose(text); (err == nil) != (len(s.Config.ExposedPorts) > 0) {
			t.Fatalf("%q gives %d ports, and %v", text, len(s.Config.ExposedPorts), err)
		}
		for port := range s.Config.ExposedPorts {
			if !key.MatchString(port) {
				t.Fatalf("%q gives %q", text, port)
			}
		}
	})
}
