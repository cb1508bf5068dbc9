package kerntest

import (
	"os"
	"os/exec"
	"strings"
)

// LoadDebian stores the image "debian" of scripts/test-images, which has real servers in it.
func (l *Login) LoadDebian() {
	l.t.Helper()
	images := exec.Command(script("test-images"), "debian")
	images.Stderr = os.Stderr
	archive, err := images.Output()
	must(l.t, err)
	l.Kern("load", "-i", strings.TrimSpace(string(archive))).Exits(0)
}
