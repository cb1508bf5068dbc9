package device

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// node makes a device node with a harmless name. No test opens one.
func node(t *testing.T, kind, major, minor uint32) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "sensor")
	if err := unix.Mknod(path, kind, int(unix.Mkdev(major, minor))); err != nil {
		t.Fatalf("mknod takes root; use scripts/test: %v", err)
	}
	return path
}

func TestRefusesByNumber(t *testing.T) {
	for danger, numbers := range map[string][][2]uint32{
		memory:     {{1, 1}, {1, 2}, {1, 4}, {10, 231}},
		kernel:     {{1, 11}, {202, 3}, {10, 144}},
		disk:       {{21, 0}, {90, 1}, {162, 1}, {10, 236}, {10, 237}},
		hypervisor: {{10, 232}, {10, 238}, {10, 241}},
		terminal:   {{5, 0}, {5, 1}, {5, 2}, {4, 0}, {4, 63}, {7, 129}, {136, 700}, {143, 0}, {3, 0}},
	} {
		for _, n := range numbers {
			if _, err := Check(node(t, unix.S_IFCHR, n[0], n[1])); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), danger) {
				t.Errorf("%v: got %v, want a refusal for %s", n, err, danger)
			}
		}
	}
	// As a character device, this number is an I2C bus.
	if _, err := Check(node(t, unix.S_IFBLK, 89, 1)); !errors.Is(err, ErrRefused) {
		t.Errorf("a block device: got %v, want a refusal", err)
	}
}

func TestGrantsPeripherals(t *testing.T) {
	for name, n := range map[string][2]uint32{
		"i2c-1": {89, 1}, "spidev0.0": {153, 0}, "ttyS0": {4, 64}, "ttyUSB0": {188, 0}, "ttyAMA0": {204, 64},
		"video0": {81, 0}, "snd/timer": {116, 33}, "input/event0": {13, 64}, "urandom": {1, 9}, "hwrng": {10, 183},
	} {
		path := node(t, unix.S_IFCHR, n[0], n[1])
		if got, err := Check(path); got != path || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestFollowsLinks(t *testing.T) {
	link := func(target string) string {
		path := filepath.Join(t.TempDir(), "by-id")
		if err := os.Symlink(target, path); err != nil {
			t.Fatal(err)
		}
		return path
	}
	port := node(t, unix.S_IFCHR, 188, 0)
	if got, err := Check(link(link(port))); got != port || err != nil {
		t.Errorf("got %q, %v; want %s", got, err, port)
	}
	for target, want := range map[string]string{
		node(t, unix.S_IFCHR, 1, 1): "(1:1) gives raw access to the host's memory",
		node(t, unix.S_IFIFO, 0, 0): "is not a device",
		t.TempDir():                 "is a folder",
		"unplugged":                 "does not exist",
	} {
		if _, err := Check(link(target)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", target, err, want)
		}
	}
}

func TestRefusesByDriver(t *testing.T) {
	const devices = "Character devices:\n 24 other\n241 nvme-generic\n242 nvme\n248 bsg\n252 dax\n254 gpiochip\n\nBlock devices:\n254 ublk\n"
	for number, want := range map[uint32]string{241: disk, 242: disk, 248: disk, 252: memory, 254: "", 24: "", 2: ""} {
		if got := dangerOfDriver(devices, number); got != want {
			t.Errorf("major %d: got %q, want %q", number, got, want)
		}
	}
	if got := dangerOfDriver("122 vsock\n183 hw_random\n", 122); got != hypervisor {
		t.Errorf("vsock: got %q", got)
	}
}
