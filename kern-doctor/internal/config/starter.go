package config

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

const starterText = `# Pools and profiles for kern. Check this file with: kern validate

# This host. No profile may ask its pool for more.
[[cpu]]
id = "cpu:0"
cores = %d

# kern run vcpu:half -- make
[[vcpu]]
name = "half"
backend = "cpu:0"
cpus = %g
memory = "%dm"

# kern box --image alpine vdisk:scratch -- df -h /vdisk/scratch
[[vdisk]]
name = "scratch"
backend = "ram"
size = "%dm"
`

// peripherals are the usual names of the nodes that the starter offers.
var peripherals = map[string][]string{
	"i2c":    {"/dev/i2c-*"},
	"spi":    {"/dev/spidev*"},
	"uart":   {"/dev/ttyUSB*", "/dev/ttyACM*", "/dev/ttyAMA*"},
	"camera": {"/dev/video*"},
}

// Setup writes a starter file for this host, unless there is a file already.
func Setup(path string) error {
	return update(path, func(_ *File, exists bool) (string, error) {
		if exists {
			return "", fmt.Errorf("%s already exists; change it with 'kern config add', or name another file with --config", path)
		}
		var host unix.Sysinfo_t
		if err := unix.Sysinfo(&host); err != nil {
			return "", err
		}
		cores, megabytes := runtime.NumCPU(), uint64(host.Totalram)*uint64(host.Unit)>>20
		text := fmt.Sprintf(starterText, cores, float64(cores)/2, megabytes/2, min(megabytes/8, 1024))
		return text + chipPools() + deviceOffer(), nil
	})
}

func chipPools() (text string) {
	chips, _ := filepath.Glob("/dev/gpiochip[0-9]*")
	for _, chip := range chips {
		if pool, err := format("gpio:"+strings.TrimPrefix(chip, "/dev/gpiochip"), nil); err == nil {
			text += "\n" + pool
		}
	}
	return text
}

// deviceOffer is commented out, since what a box gets is for the user to choose.
func deviceOffer() string {
	found := map[string][]string{}
	for class, patterns := range peripherals {
		for _, pattern := range patterns {
			if paths, _ := filepath.Glob(pattern); paths != nil {
				found[class] = append(found[class], paths...)
			}
		}
	}
	if len(found) == 0 {
		found["i2c"] = []string{"/dev/i2c-1"}
	}
	table, _ := format("vgpio:devices", found)
	text := "\n# To grant devices, uncomment this and list only those that the box needs.\n"
	for line := range strings.Lines(table) {
		text += "# " + line
	}
	return text
}
