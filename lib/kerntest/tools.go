package kerntest

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Tools returns the folder of the executables of conda-forge's packages, as scripts/test-tools does.
func Tools(t testing.TB, name string, packages ...string) string {
	t.Helper()
	return pathFrom(t, "test-tools", append([]string{name}, packages...)...)
}

// ImageArchive returns the path of one of the images of scripts/test-images.
func ImageArchive(t testing.TB, name string) string {
	t.Helper()
	return pathFrom(t, "test-images", name)
}

// LoadDebian stores the image "debian", which has real servers in it.
func (l *Login) LoadDebian() {
	l.t.Helper()
	l.Kern("load", "-i", ImageArchive(l.t, "debian")).Exits(0)
}

func pathFrom(t testing.TB, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(script(name), args...)
	cmd.Stderr = os.Stderr
	path, err := cmd.Output()
	Must(t, err)
	return strings.TrimSpace(string(path))
}
