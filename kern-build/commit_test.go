package main

import (
	"slices"
	"strings"
	"testing"

	kt "kern/lib/kerntest"
)

func TestCommit(t *testing.T) {
	t.Parallel()
	for _, account := range []kt.Account{kt.User, kt.NoRange, kt.Root} {
		u := as(t, account)
		u.Shell(`echo hush-secret >token; mkdir shared
			kern box b --image base -d -v data:/v/data -v ./shared:/shared --tmpfs /scratch --secret token -e A=1 -w /srv -l mine=1 -- sh -c '
				for to in /v/data /shared /scratch; do cat /run/secrets/token >$to/f; done
				echo new >/new; ln /new /twin; rm /etc/old; rm -r /srv/tree; mkdir /srv/tree; touch /srv/tree/fresh; echo ready; sleep 100'
			until kern logs b | grep -q ready; do sleep 0.01; done`).Exits(0)
		u.Kern("commit", "b", "app", "-m", "why", "-a", "me", "-c", `CMD ["cat", "/new"]`, "-c", "ENV B=$A").Exits(0)
		u.Shell("kern exec b echo thawed; kern rm -f b >/dev/null; kern box --image app").Prints("thawed", "new")
		u.Shell(`jq -c '[.author, .history[-1].comment, (.rootfs.diff_ids | length), .config.Env, .config.WorkingDir, .config.Labels]' <<<"$1"`, u.config("app")).
			Prints(`["me","why",3,["PATH=/bin","A=1","B=1"],"/srv",{"inherited":"yes","mine":"1"}]`)
		const changed = "/etc/old: missing\n/new: should not exist\n/srv/tree/fresh: should not exist\n/srv/tree/leaf: missing\n/twin: should not exist"
		kt.Equal(t, "changes", changes(u.tree("app"), u.tree("base")), changed)

		saved := u.Kern("save", "app").Exits(0).Stdout
		kt.Equal(t, "a secret or a volume in the archive", strings.Contains(saved, "hush-secret"), false)
		other := as(t, kt.User)
		other.WriteFile("app.tar", saved, 0o644)
		other.Kern("load", "-i", "app.tar").Exits(0)
		kt.Equal(t, "changes once loaded", changes(other.tree("app"), other.tree("base")), changed)
		other.run("stat -c %h /twin").Prints("2")
	}
}

// changes are the files that only one of the trees has.
func changes(got, base kt.Tree) string {
	var lines []string
	for line := range strings.Lines(got.Differences(base)) {
		if !strings.Contains(line, ": got ") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func TestCommitOfAStoppedBox(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.Shell(`kern box b --image base -d -u app --keep-id -- sh -c 'echo >>/tmp/starts'; kern wait b; kern commit b app`).Exits(0)
	u.run("id -u; stat -c %u /tmp/starts /etc/old; wc -l </tmp/starts").Prints("1000", "1000", "0", "1")
	u.Shell(`{ kern start b; kern wait b; } >/dev/null; kern commit b | kern box -- wc -l /tmp/starts`).Prints("2 /tmp/starts")

	u.Kern("commit", "b", "-c", "RUN true").Refuses("--change RUN true", "configuration")
	u.Kern("commit", "b", "App").Refuses("lower case")
	u.Kern("commit", "none", "app").Refuses("none")
	u.Shell("kern box h --image host -d -- true; kern wait h").Exits(0)
	u.Kern("commit", "h", "app").Refuses("no stored image")
}

// A box that counts in two files has the same number in both, or one more in the first, only while it is frozen.
func TestCommitsAtOnceEachFindTheBoxFrozen(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.StopBoxesAtEnd()
	u.Shell(`kern box b --image base -d -- sh -c 'head -c 20000000 /dev/zero >/m; while :; do echo >>/a; echo >>/z; usleep 100; done' >/dev/null
		until kern exec b test -e /z; do sleep 0.01; done
		for n in 1 2 3; do kern commit b app:$n >/dev/null & sleep 0.03; done; wait
		for n in 1 2 3; do kern box --image app:$n -- sh -c 'echo $((($(wc -l </a) - $(wc -l </z) + 2) / 2))'; done
		kern ps -q -f status=running | wc -l`).Prints("1", "1", "1", "1").Quietly()
}
