package main

import (
	"strings"
	"testing"

	"kern/lib/kerntest"
)

const mockRanges = "mount --bind subuid /etc/subuid; mount --bind subgid /etc/subgid"

func TestThePrintedLinesGiveARange(t *testing.T) {
	l := as(t, kerntest.NoRange)
	l.WriteFile("subuid", "b:231000:1000\n# note\na:100000:65536\nc:200000:10", 0o644)
	l.WriteFile("subgid", "", 0o644)
	fix := l.examine(l.mocking(mockRanges), true).has("id_maps", warning, "no subordinate ids").find("id_maps").Fix

	_, commands, _ := strings.Cut(fix, "\n")
	cured := l.mocking(mockRanges + "\nsudo() { \"$@\" >/dev/null; }\n" + commands)
	l.examine(cured, true).has("id_maps", passed, "65537 users and 65537 groups")
	l.Shell("tail -n 2 subuid; cat subgid").Prints("c:200000:10", "kerntest-norange:232000:65536", "kerntest-norange:100000:65536")
}

func TestOnlyWhatIsMissingIsAskedFor(t *testing.T) {
	l := as(t, kerntest.User)
	l.WriteFile("subuid", "kerntest:100000:65536\n", 0o644)
	l.WriteFile("subgid", "", 0o644)
	const noHelper = "mount --bind /dev/null /usr/bin/newuidmap"
	for setup, want := range map[string]string{
		mockRanges:                   "\necho kerntest:100000:65536 | sudo tee -a /etc/subgid",
		noHelper:                     "\n" + installHelpers(),
		noHelper + "; " + mockRanges: "\n" + installHelpers() + "\necho kerntest:100000:65536 | sudo tee -a /etc/subgid",
	} {
		fix := l.examine(l.mocking(setup), true).has("id_maps", warning).find("id_maps").Fix
		if advice, found := strings.CutSuffix(fix, want); !found || strings.Contains(advice, "\n") {
			t.Errorf("after %s, want the commands %q in %q", setup, want, fix)
		}
	}
	l.examine(l.mocking(noHelper), true).has("id_maps", warning, "install the uidmap")
}

func TestMalformedRange(t *testing.T) {
	l := as(t, kerntest.User)
	l.WriteFile("subuid", "kerntest:many\n", 0o644)
	l.WriteFile("subgid", "", 0o644)
	l.examine(l.mocking(mockRanges), false).has("id_maps", failed, `"kerntest:many"`).agreesWithBox(l.mocking(mockRanges), "id_maps")
}

func TestWhenTheHelpersCannotWork(t *testing.T) {
	l := as(t, kerntest.User)
	disarmed := l.under("setpriv --no-new-privs")
	l.examine(disarmed, false).has("id_maps", failed, "newuidmap", "no_new_privs").agreesWithBox(disarmed, "id_maps").all(passed, kernelSteps...)
}
