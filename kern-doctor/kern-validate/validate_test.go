package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/kerntest"
)

func TestMain(m *testing.M) { kerntest.Main(m) }

func validate(user *kerntest.Login, text string, flags ...string) kerntest.Result {
	user.WriteFile("k.toml", text, 0o644)
	return user.Run(user.Command("kern-validate", append(flags, "k.toml")...))
}

func TestMistakes(t *testing.T) {
	const vcpu, pool = "[[vcpu]]\nname = 'a'\n", "[[cpu]]\nid = 'cpu:0'\ncores = 2\nmemory = '1g'\n"
	user := kerntest.As(t, kerntest.User)
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{vcpu + "memroy = '1g'", 3, `did you mean "memory"?`},
		{vcpu + "cpuset_cpus = '0'", 3, `did you mean "cpuset-cpus"?`},
		{vcpu + "MEMORY_SWAP_MAX = 0", 3, `did you mean "memory-swap-max"?`},
		{vcpu + "colour = 1", 3, "use one of: name, backend, memory"},
		{"[[vcpu]]\nName = 'a'", 2, `did you mean "name"?`},
		{"\n[[VCPU]]\nname = 'a'", 2, `did you mean "vcpu"?`},
		{"[[vdsik]]\nname = 'a'", 1, `did you mean "vdisk"?`},
		{"[vcpu]\nname = 'a'", 1, "write this header as [[vcpu]]"},
		{"[vcpu.heavy]\ncpus = 1", 1, "write this header as [[vcpu]]"},
		{"vcpu = [{name = 'a'}]", 1, "outside any table"},
		{"[[vcpu]]\ncpus = 1", 1, "has no name"},
		{"[[vdisk]]\nname = 'a'", 1, "has no size"},
		{"[[vdisk]]\nname = '../a'\nsize = '1g'", 2, "not a valid name"},
		{"[[vdisk]]\nname = 'a'\nsize = 64", 3, "a bare number is bytes"},
		{vcpu + vcpu, 4, "vcpu:a is already on line 1"},
		{vcpu + "cpus = 1\ncpus = 2", 4, "set a key once"},
		{"[[vgpio]]\nname = 'a'\ni2c = ['/a']\ni2c = ['/b']", 4, "already"},
		{vcpu + "cpus = true", 3, "wrong type"},
		{vcpu + "cpus = [1]", 3, "wrong type"},
		{vcpu + "cpus.max = 1", 3, "wrong type"},
		{vcpu + "cpus = nan", 3, "give a number of cores"},
		{vcpu + "cpus = '1,5'", 3, "give a number of cores"},
		{vcpu + "pids-limit = 1.5", 3, "give a whole number"},
		{vcpu + "memory = 512", 3, "a bare number is bytes"},
		{vcpu + "memory = 512m", 3, `key = "text"`},
		{"[[vcpu]]\nname = 1.10", 2, "wrong type"},
		{"[[vgpio]]\nname = 'a'\ni2c = [1]", 3, "a list of paths"},
		{"[[vgpio]]\nname = 'a'\ni2c = ['i2c-1']", 3, "the whole path"},
		{"[[vgpio]]\nname = 'a'\npins = [-1]", 3, "give line numbers"},
		{"[[gpio]]\nid = 'hat'\n[[vgpio]]\nname = 'a'\nbackend = 'hat'\npins = [1]", 6, "give the pool a path"},
		{"[[cpu]]\nid = 'host'", 2, "built in"},
		{"[[cpu]]\nid = 'a'\ncores = 0", 3, "more than 0"},
		{pool + vcpu + "backend = 'cpu0'", 7, `did you mean "cpu:0"?`},
		{pool + vcpu + "backend = 'ram'", 7, "use one of: host, cpu:0"},
		{pool + vcpu + "backend = 'cpu:0'\ncpus = 2.5", 8, "more than pool cpu:0 has (cores = 2)"},
		{pool + vcpu + "backend = 'cpu:0'\ncpus = 0", 8, "(no cap) is more than pool"},
		{pool + vcpu + "backend = 'cpu:0'\nmemory = '1025m'", 8, "(memory = 1g)"},
		{"[[vdisk]]\nname = 'a'\nbackend = 'd'\nsize = '2g'\n[[disk]]\nid = 'd'\npath = '/'\nsize = '1g'", 4, "(size = 1g)"},
		{"# [[x]] \"\n[[vgpio]] # '\nname = '''\na'''\nextra = [ # ]\n  \"/a#]\\\"\",\n]\nspy = []", 8, `did you mean "spi"?`},
		{vcpu + "cpus =\u00a01", 3, "no-break space"},
		{"# a\r# b\r", 1, "line ends"},
		{"# caf\xe9\n", 1, "save the file as UTF-8"},
	} {
		for _, text := range []string{c.text, "\uFEFF" + strings.ReplaceAll(c.text, "\n", "\r\n")} {
			result := validate(user, text).Refuses(fmt.Sprintf("kern: k.toml:%d: ", c.line), c.want)
			if result.Stdout != "" || strings.Count(result.Stderr, "\n") != 1 {
				t.Errorf("%q: want one line, got %q and %q", text, result.Stdout, result.Stderr)
			}
		}
	}
}

func TestShowsEveryMistakeInOrder(t *testing.T) {
	result := validate(kerntest.As(t, kerntest.User), "[[vcpu]]\nname = 'a'\nbackend = 'hots'\nnice = 20\n", "--json").Exits(125).Quietly()
	want := `{"file":"k.toml","valid":false,"errors":[{"line":3,"message":"unknown backend \"hots\": no [[cpu]] has that id; did you mean \"host\"?"},` +
		`{"line":4,"message":"nice \"20\": give a whole number from -20 to 19"}],"notices":[]}` + "\n"
	if result.Stdout != want {
		t.Errorf("got %s", result.Stdout)
	}
}

func TestWhatTheHostLacksIsANotice(t *testing.T) {
	user := kerntest.As(t, kerntest.User)
	text := fmt.Sprintf("[[vgpio]]\nname = 'a'\ni2c = [%q]\n[[disk]]\nid = 'd'\npath = %q\n[[vdisk]]\nname = 'b'\nbackend = 'd'\nsize = '1g'\n", user.Path("bus"), user.Path("pool"))
	validate(user, text).Prints("k.toml is valid").Says("k.toml:3: not usable on this host", "bus does not exist", "k.toml:6: not usable", "create it")

	if err := unix.Mknod(user.Path("bus"), unix.S_IFBLK, int(unix.Mkdev(8, 0))); err != nil {
		t.Fatal(err)
	}
	validate(user, text).Refuses("k.toml:3: vgpio:a", "(8:0) gives raw access to the host's storage")
}

func TestHugeAndDeepFilesAreQuick(t *testing.T) {
	user := kerntest.As(t, kerntest.User)
	start := time.Now()
	validate(user, strings.Repeat("#", 256<<10)).Prints("k.toml is valid")
	validate(user, strings.Repeat("#", 256<<10+1)).Refuses("limit of 256 KiB")
	validate(user, "\na = "+strings.Repeat("[\n", 100_000)).Refuses("k.toml:18: more than 16 levels")
	validate(user, "a = "+strings.Repeat("{a=", 80_000)).Refuses("more than 16 levels")
	validate(user, strings.Repeat("a.", 100_000)+"a = 1").Refuses("more than 16 levels")
	validate(user, strings.Repeat(`\"""`, 60_000)).Refuses("not TOML")
	user.Run(user.Command("kern-validate", "/dev/zero")).Refuses("limit of 256 KiB")
	if took := time.Since(start); took > 10*time.Second {
		t.Errorf("took %v", took)
	}
}

func TestCommandLine(t *testing.T) {
	user := kerntest.As(t, kerntest.User)
	user.Run(user.Command("kern-validate")).Refuses(".config/kern/kern.toml", "kern config setup")
	user.Run(user.Command("kern-validate", ".")).Refuses("is a directory")
	user.Run(user.Command("kern-validate", "a", "b")).Refuses("at most one file")
	user.WriteFile(".config/kern/kern.toml", "", 0o600)
	user.Run(user.Command("kern-validate")).Prints(user.Path(".config/kern/kern.toml") + " is valid").Quietly()
}
