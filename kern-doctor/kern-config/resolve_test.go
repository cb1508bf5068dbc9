package main

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kern/lib/kerntest"
)

func TestMain(m *testing.M) { kerntest.Main(m) }

const defaultFile = ".config/kern/kern.toml"

const example = `[[cpu]]
id = "cpu:0"
cores = 8.0
[[vcpu]]
name = "heavy"
backend = "cpu:0"
cpus = 1.5
memory = "512m"
[[gpio]]
id = "gpio:0"
[[vgpio]]
name = "sensor"
backend = "gpio:0"
i2c = ["/dev/i2c-1"]
`

// withFile logs in with this kern.toml, in which ~ stands for the home folder.
func withFile(t *testing.T, text string) *kerntest.Login {
	user := kerntest.As(t, kerntest.User)
	user.WriteFile(defaultFile, strings.ReplaceAll(text, "~", user.Home), 0o644)
	return user
}

func kernConfig(user *kerntest.Login, args ...string) kerntest.Result {
	return user.Run(user.Command("kern-config", args...))
}

func onlyLimits(pairs string) string { return `{"limits":{` + pairs + `},"disks":[],"devices":[]}` }

func makeNode(t *testing.T, path string, major, minor uint32) {
	if err := unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(major, minor))); err != nil {
		t.Fatal(err)
	}
}

func TestExample(t *testing.T) {
	for _, text := range []string{example, "\uFEFF" + strings.ReplaceAll(example, "\n", "\r\n")} {
		user := withFile(t, text)
		kernConfig(user, "resolve", "--", "vcpu:heavy").Prints(onlyLimits(`"cpus":"1.5","memory":"512m"`)).Quietly()
		kernConfig(user, "list").Prints(
			"NAME           BACKEND   SETTINGS",
			"cpu:0          (pool)    cores=8",
			"vcpu:heavy     cpu:0     memory=512m cpus=1.5",
			"gpio:0         (pool)    -",
			"vgpio:sensor   gpio:0    i2c=/dev/i2c-1")
	}
}

func TestListAsJSON(t *testing.T) {
	kernConfig(kerntest.As(t, kerntest.User), "list", "--json").Prints("[]").Says("kern config setup")
	user := withFile(t, "[[vcpu]]\nname = 'a'\npids-limit = 9\n[[vgpio]]\nname = 'b'\npins = [4]")
	kernConfig(user, "list", "--json").Prints(`[{"token":"vcpu:a","kind":"vcpu","name":"a","backend":"host","line":1,"settings":{"pids_limit":"9"}},` +
		`{"token":"vgpio:b","kind":"vgpio","name":"b","backend":"host","line":4,"settings":{"pins":["4"]}}]`)
	kernConfig(user, "list", "--config", "absent.toml").Refuses("absent.toml", "does not exist")
}

func TestLimitsCompose(t *testing.T) {
	user := withFile(t, `[[vcpu]]
name = "all"
memory = 1_073_741_824
memory-swap-max = -1
cpus = "2.0"
cpuset-cpus = 0
pids-limit = 1e2
io-weight = 50
nice = 5
[[vcpu]]
name = "later"
cpus = 0.25
cpuset-cpus = ""
[[vcpu]]
name = "pooled"
backend = "small"
[[cpu]]
id = "small"
cores = 0.5
memory = "64m"
`)
	const rest = `"io-weight":"50","memory":"1073741824","memory-swap-max":"-1","nice":"5","pids-limit":"100"`
	kernConfig(user, "resolve", "vcpu:all", "vcpu:later").Prints(onlyLimits(`"cpus":"0.25","cpuset-cpus":"",` + rest))
	kernConfig(user, "resolve", "vcpu:later", "vcpu:all").Prints(onlyLimits(`"cpus":"2","cpuset-cpus":"0",` + rest))
	kernConfig(user, "resolve", "vcpu:pooled").Prints(onlyLimits(`"cpus":"0.5","memory":"64m"`))
	kernConfig(user, "resolve", "vcpu:later", "vcpu:pooled").Prints(onlyLimits(`"cpus":"0.25","cpuset-cpus":"","memory":"64m"`))
}

func TestDisks(t *testing.T) {
	const onPool = "[[vdisk]]\nname = '%s'\nbackend = 'disk:0'\nsize = '2m'\n"
	user := withFile(t, "[[disk]]\nid = 'disk:0'\npath = '~/pool'\nsize = '3m'\n[[vdisk]]\nname = 'r'\nsize = '1g'\n"+fmt.Sprintf(onPool+onPool, "a", "b"))
	kernConfig(user, "resolve", "vdisk:a").Refuses("kern.toml:3: vdisk:a", user.Path("pool"), "create it")
	user.WriteFile("pool/file", "", 0o644)
	kernConfig(user, "resolve", "vdisk:a", "vdisk:r", "vdisk:a").Prints(
		`{"limits":{},"disks":[{"name":"a","size":2097152,"pool":"` + user.Path("pool") + `"},{"name":"r","size":1073741824}],"devices":[]}`)
	kernConfig(user, "resolve", "vdisk:a", "vdisk:b").Refuses("more than pool disk:0 has")
}

func TestDevices(t *testing.T) {
	user := withFile(t, `[[gpio]]
id = "hat"
path = "~/chip"
[[gpio]]
id = "gpio:999"
[[vgpio]]
name = "a"
uart = "~/by-id"
extra = ["~//chip"]
[[vgpio]]
name = "b"
backend = "hat"
uart = ["~/by-id"]
pins = [17, 27]
[[vgpio]]
name = "far"
backend = "gpio:999"
pins = [0]
`)
	makeNode(t, user.Path("chip"), 60, 0)
	makeNode(t, user.Path("port"), 188, 0)
	makeNode(t, user.Path("other"), 1, 1)
	kernConfig(user, "resolve", "vgpio:a").Refuses("kern.toml:8: vgpio:a", "by-id does not exist")
	kernConfig(user, "resolve", "vgpio:far").Refuses("/dev/gpiochip999 does not exist")
	user.Shell("ln -s port by-id").Exits(0)
	kernConfig(user, "resolve", "vgpio:a", "vgpio:b").Prints(`{"limits":{},"disks":[],"devices":[{"path":"` + user.Path("by-id") + `"},{"path":"` +
		user.Path("chip") + `","note":"the box gets every line of this chip, not only the pins that are listed"}]}`)
	user.Shell("ln -sf other by-id").Exits(0)
	kernConfig(user, "resolve", "vgpio:a").Refuses("(1:1) gives raw access to the host's memory")
}

func TestBadTokens(t *testing.T) {
	user := withFile(t, example)
	for token, want := range map[string]string{
		"vcpu:haevy": "did you mean vcpu:heavy?", "vcpu:HEAVY": "did you mean vcpu:heavy?", "vcup:heavy": `did you mean "vcpu"?`,
		"vdisk:heavy": "kern config list", "cpu:0": "names a pool", "heavy": "KIND:NAME", "vcpu:": "KIND:NAME",
	} {
		kernConfig(user, "resolve", token).Refuses(want)
	}
	result := kernConfig(withFile(t, example+"x = 1\ny = 2\n"), "resolve", "vcpu:heavy").Refuses("kern.toml:15: ", "shows 1 more")
	if result.Stdout != "" || strings.Count(result.Stderr, "\n") != 1 {
		t.Errorf("want one line, got %q and %q", result.Stdout, result.Stderr)
	}
}

func TestWhichFileIsRead(t *testing.T) {
	const profile = "[[vcpu]]\nname = 'a'\nnice = %d"
	user := withFile(t, fmt.Sprintf(profile, 1))
	for i, name := range []string{"xdg/kern/kern.toml", "env.toml", "flag.toml"} {
		user.WriteFile(name, fmt.Sprintf(profile, i+2), 0o644)
	}
	for i, setting := range []string{"XDG_CONFIG_HOME=xdg", "XDG_CONFIG_HOME=" + user.Path("xdg"), "KERN_CONFIG=env.toml"} {
		user.Env = append(user.Env, setting)
		kernConfig(user, "resolve", "vcpu:a").Prints(onlyLimits(fmt.Sprintf(`"nice":"%d"`, i+1)))
	}
	kernConfig(user, "resolve", "--config", "flag.toml", "--", "vcpu:a").Prints(onlyLimits(`"nice":"4"`))
	kernConfig(user, "--config", "flag.toml", "resolve", "vcpu:a").Prints(onlyLimits(`"nice":"4"`))
	kernConfig(user, "resolve", "--config=", "vcpu:a").Refuses("--config needs a file")
}
