package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func expectFile(t *testing.T, user *kerntest.Login, want string) {
	t.Helper()
	if got, err := os.ReadFile(user.Path(defaultFile)); string(got) != want {
		t.Fatalf("got %q, %v\nwant %q", got, err, want)
	}
}

func TestAddThenRemoveRestoresTheFile(t *testing.T) {
	const added = "\n[[vcpu]]\nname = \"7\"\nmemory = \"1g\"\ncpus = 0.5\nnice = -5\n"
	for _, c := range []struct{ mark, newline string }{{"", "\n"}, {"\uFEFF", "\r\n"}} {
		original := c.mark + strings.ReplaceAll("# mine\n"+example+"   # the end\n", "\n", c.newline)
		user := withFile(t, original)
		kernConfig(user, "add", "vcpu:7", "--cpus", "0.5", "-m", "1g", "--nice", "-5").Prints("vcpu:7").Quietly()
		expectFile(t, user, original+strings.ReplaceAll(added, "\n", c.newline))
		kernConfig(user, "rm", "vcpu:7").Prints("vcpu:7").Quietly()
		expectFile(t, user, original)
	}
}

func TestAddCreatesTheFileOrEndsItsLastLine(t *testing.T) {
	const added = "[[vgpio]]\nname = \"a\"\npins = [17, 27]\n"
	user := kerntest.As(t, kerntest.User)
	kernConfig(user, "add", "vgpio:a", "--pins", "17,27").Exits(0)
	expectFile(t, user, added)
	user = withFile(t, "# unfinished")
	kernConfig(user, "add", "vgpio:a", "--pins", "17", "--pins", "27").Exits(0)
	expectFile(t, user, "# unfinished\n\n"+added)
}

func TestTextStaysText(t *testing.T) {
	user := kerntest.As(t, kerntest.User)
	kernConfig(user, "add", "vgpio:a", "--extra", `/a"] # \n,'é`).Exits(0).Says("not usable on this host")
	kernConfig(user, "list", "--json").Prints(`[{"token":"vgpio:a","kind":"vgpio","name":"a","backend":"host","line":1,"settings":{"extra":["/a\"] # \\n,'é"]}}]`)
}

func TestRemoveKeepsComments(t *testing.T) {
	user := withFile(t, `# above
[[vgpio]] # beside
  name = "a"
  # within
  extra = [ # first
    "/dev/a#b", # second
  ]

# about b
[[vcpu]]
name    =   'b'
`)
	kernConfig(user, "rm", "vgpio:a").Exits(0)
	expectFile(t, user, "# above\n# beside\n  # within\n# first\n# second\n\n# about b\n[[vcpu]]\nname    =   'b'\n")
}

func TestRefusedEditsChangeNothing(t *testing.T) {
	user := withFile(t, example)
	makeNode(t, user.Path("node"), 10, 232)
	for args, want := range map[string]string{
		"add vcpu:heavy":                      "already on line 4",
		"add vcpu:a --backend cpu:0 --cpus 9": "more than pool cpu:0 has",
		"add vcpu:a --backend cpu:1":          `did you mean "cpu:0"?`,
		"add vcpu:a --size 1g":                `[[vcpu]] has no key "size"`,
		"add vcpu:a --cpus lots":              "give a number of cores",
		"add vcpu:a --cpsu 1":                 "did you mean --cpus?",
		"add vcpu:a cpus=1":                   "as flags",
		"add vcpu:a\"\n[[cpu]]":               "not a valid name",
		"add vdisk:a":                         "needs --size",
		"add vgpio:a --extra /a\xff":          "UTF-8",
		"add vgpio:a --extra ~/node":          "hypervisor",
		"rm cpu:0":                            "kern.toml:6: vcpu:heavy uses pool cpu:0",
		"rm vcpu:heavy vgpio:sensr":           "did you mean vgpio:sensor?",
		"rm heavy":                            "KIND:NAME",
		"setup":                               "already exists",
		"lsit":                                "kern config list",
	} {
		kernConfig(user, strings.Split(strings.ReplaceAll(args, "~", user.Home), " ")...).Refuses(want)
		expectFile(t, user, example)
	}
	user.Shell("chmod 444 " + defaultFile).Exits(0)
	kernConfig(user, "add", "vcpu:a").Refuses("read-only")
	user.Shell("chmod 644 " + defaultFile + "; kern-config rm cpu:0 vcpu:heavy gpio:0 vgpio:sensor >&2; ls -A .config/kern").Prints("kern.toml")
	expectFile(t, user, "")
}

func TestOnlyARemovalThatMendsItChangesABrokenFile(t *testing.T) {
	broken := example + "[[vcpu]]\nname = 'bad'\ncpsu = 1\n"
	user := withFile(t, broken)
	kernConfig(user, "add", "vcpu:a").Refuses("kern.toml:17: ")
	kernConfig(user, "rm", "vcpu:heavy").Refuses("kern.toml:17: ")
	expectFile(t, user, broken)
	kernConfig(user, "rm", "vcpu:bad").Exits(0)
	expectFile(t, user, example)
}

func TestEditsKeepTheLinkTheModeAndTheOwner(t *testing.T) {
	user := kerntest.As(t, kerntest.User)
	user.Shell("ln -s dotfiles/real.toml link.toml").Exits(0)
	kernConfig(user, "setup", "--config", "link.toml").Refuses("is a link to dotfiles/real.toml")
	user.WriteFile("dotfiles/real.toml", example, 0o640)
	kernConfig(kerntest.As(t, kerntest.Root), "add", "--config", user.Path("link.toml"), "vcpu:a").Exits(0)
	user.Shell("readlink link.toml; stat -c '%a %U' dotfiles/real.toml; tail -n 1 dotfiles/real.toml").Prints("dotfiles/real.toml", "640 kerntest", `name = "a"`)
}

func TestConcurrentEditsAllLand(t *testing.T) {
	user := kerntest.As(t, kerntest.User)
	var edits []*kerntest.Process
	for i := range 20 {
		edits = append(edits, user.Start(user.Command("kern-config", "add", fmt.Sprint("vcpu:p", i))))
	}
	for _, edit := range edits {
		edit.Finish().Exits(0)
	}
	user.Shell("kern-config list | grep -c ^vcpu:p").Prints("20")
}

func TestSetup(t *testing.T) {
	user := kerntest.As(t, kerntest.User)
	kernConfig(user, "setup").Prints(user.Path(defaultFile))
	user.Shell("kern-validate >/dev/null; kern-config resolve vcpu:half vdisk:scratch | jq -r '.limits.cpus, .disks[].name'").
		Prints(fmt.Sprint(float64(runtime.NumCPU())/2), "scratch").Quietly()
	user.Shell(`sed -i '/^# \[\[vgpio/,$s/^# //' ` + defaultFile + "; kern-config list | grep -o ^vgpio:devices").Prints("vgpio:devices")
}
