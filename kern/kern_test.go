package main

import (
	"regexp"
	"strings"
	"testing"

	"kern/lib/kerntest"
	"kern/lib/version"
)

func TestMain(m *testing.M) { kerntest.Main(m) }

func TestVerbsAreFoundBesideKernAndThenOnPath(t *testing.T) {
	l := kerntest.As(t, kerntest.User)
	const script = "#!/bin/sh\nprintf '%s|' \"${0%/*}\" \"$@\" \"$MARK\"; exit 3\n"
	l.WriteFile("own/kern-both", script, 0o755)
	l.WriteFile("path/kern-both", script, 0o755)
	l.WriteFile("path/kern-added", script, 0o755)
	l.WriteFile("own/kern-added", "not executable", 0o644)
	l.Shell(`cp "$(command -v kern)" own; mkdir links; ln -s ../own/kern links/kern`).Exits(0)
	for verb, dir := range map[string]string{"both": "own", "added": "path"} {
		l.Shell(`MARK=kept PATH=$PWD/path:/bin links/kern "$1" 'a b' '' --help || echo $?`, verb).Prints(l.Path(dir) + "|a b||--help|kept|3")
	}
	l.Shell(`PATH=$PWD/path:/bin own/kern help | grep -A2 'Also installed'`).Prints("Also installed:", "  added", "  both")
	l.Shell(`PATH=/bin own/kern box`).Refuses("kern-box", "install it")
}

func TestASiblingStartsBeforeTheGoRuntime(t *testing.T) {
	l := kerntest.As(t, kerntest.User)
	l.Shell(`strace -o trace kern box --help >/dev/null; awk -F'(' '/^execve/ {n++} n == 1 && /^(mmap|clone)/' trace | wc -l`).Prints("0")
}

func TestEveryListedVerbHasHelpWithExamples(t *testing.T) {
	l := kerntest.As(t, kerntest.User)
	help := l.Kern("help").Exits(0).Stdout
	if strings.Contains(help, "Also installed") {
		t.Errorf("one of kern's own verbs is under no subject:\n%s", help)
	}
	listed := regexp.MustCompile(`(?m)^  (\w+)`).FindAllStringSubmatch(help, -1)
	if len(listed) == 0 {
		t.Fatalf("no verbs in:\n%s", help)
	}
	for _, match := range listed {
		verb := match[1]
		own := l.Kern(verb, "--help").Exits(0).Quietly().Stdout
		if !strings.HasPrefix(own, "Usage: kern "+verb) || strings.Contains(own, "[=true|false]") || !strings.Contains(own, "Examples:\n  ") || l.Kern("help", verb).Stdout != own {
			t.Errorf("the help of %s is:\n%s", verb, own)
		}
	}
}

func TestMistakes(t *testing.T) {
	l := kerntest.As(t, kerntest.User)
	l.Kern("--version").Prints("kern " + version.Number)
	l.Kern("bxo").Refuses("did you mean 'kern box'?")
	l.Kern("imges").Refuses("did you mean 'kern images'?")
	l.Kern("--verison").Refuses("did you mean 'kern --version'?")
	for _, word := range []string{"xyzzy", "", "box/../kern-box", strings.Repeat("a", 5000)} {
		l.Kern(word).Refuses("is not a kern verb; see 'kern help'")
	}
}
