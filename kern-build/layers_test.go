package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	kt "kern/lib/kerntest"
)

// Few names, so that changes often meet. Two need more than a plain tar header.
var fileNames = []string{"a", "a", "b", "b", "ü ñ", strings.Repeat("long", 30)}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func randomPath(random *rand.Rand) string {
	name := "/t"
	for range 1 + random.IntN(3) {
		name = path.Join(name, pick(random, fileNames...))
	}
	return name
}

func randomTree(random *rand.Rand) kt.Layer {
	layer, isDir := kt.Layer{kt.Dir("t", 0o755)}, map[string]bool{"/t": true}
	for i := range 60 {
		name := randomPath(random)
		if _, taken := isDir[name]; taken || !isDir[path.Dir(name)] {
			continue
		}
		file := kt.Regular(name, strings.Repeat("x", pick(random, 0, 1, 512, 5000)), 0o644)
		if isDir[name] = random.IntN(3) > 0; isDir[name] {
			file = kt.Dir(name, pick[int64](random, 0o755, 0o700, 0o1777))
		}
		layer = append(layer, file.Owned(pick(random, 0, 7), pick(random, 0, 8)).Xattr("user.number", fmt.Sprint(i)))
	}
	return layer
}

// randomChanges is a script, some of whose lines fail. Pipes and hard links have names that no other line
// writes to: one would block, and overlayfs parts the other. It renames no lower folder, which overlayfs cannot.
func randomChanges(random *rand.Rand) string {
	script := "exec 2>/dev/null"
	for range 25 {
		script += fmt.Sprintf("; a='%s' b='%s' n=%d; ", randomPath(random), randomPath(random), random.IntN(70000)) + pick(random,
			`mkdir -p "$a"`, `rm -rf "$a"`, `rm -rf "$a"; mkdir -p "$a"`, `rm -rf "$a"; seq $n >"$a"`, `echo $n >>"$a"`, `true >"$a"`,
			`rm -rf "$a"; ln -s "$b" "$a"`, `[ -f "$a" ] && mv "$a" "$b"`, `cp -a "$a" /t/m && rm -rf "$a" "$b" && mv /t/m "$b"; rm -rf /t/m`,
			`chmod `+pick(random, "0", "4755", "2750", "1777", "600")+` "$a"`, `chown -h $((n % 60000)):8 "$a"`,
			`mkfifo "$a/pipe$n"`, `echo $n >"$a/one$n" && ln "$a/one$n" "$a/two$n"`, `[ -f "$a" ] && truncate -s $n "$a"`,
		) + " || true"
	}
	return script
}

func (u user) subtree(ref string) kt.Tree {
	tree := u.tree(ref)
	maps.DeleteFunc(tree, func(name string, _ kt.File) bool { return !strings.HasPrefix(name, "/t/") })
	return tree
}

// The same changes are made in a plain folder, by a build and by commits. All must agree, also once saved and loaded.
func TestRandomChangesSurvivePackingAndUnpacking(t *testing.T) {
	t.Parallel()
	for round := range kt.Rounds(3, 100) {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			random, u, other := kt.Random(t), as(t, kt.User), as(t, kt.User)
			u.Load("committed", nil, kt.Busybox(t), randomTree(random))
			u.Kern("tag", "committed", "start").Exits(0)
			dockerfile := "FROM start"
			for range 3 {
				script := randomChanges(random)
				dockerfile += "\nRUN " + script
				u.Shell(`kern box --image start -v plain:/t -- sh -c "$1"
					kern box b --image committed -d -- sh -c "$1"; kern wait b; kern commit b committed; kern rm b`, script).Exits(0)
			}
			u.build(dockerfile, "-t", "built").Exits(0)
			u.build(dockerfile + "\nFROM start\nRUN rm -r /t\nCOPY --from=0 /t /t").Exits(0)
			other.WriteFile("all.tar", u.Kern("save", "built", "committed", "app").Exits(0).Stdout, 0o644)
			other.Kern("load", "-i", "all.tar").Exits(0).Quietly()

			plain := u.Shell(`cd "$1"; unshare --map-root-user --map-auto `+kt.PackTree+` --transform 's,^\.,t,S'`, u.State("volumes/plain/data"))
			want := kt.ReadTree(t, plain.Exits(0).Stdout)
			delete(want, "/t")
			linked := func(u user, flags ...string) string {
				return u.Shell(`kern box "$@" -- find /t -type f -links +1 | sort`, flags...).Exits(0).Stdout
			}
			wantLinked := linked(u, "--image=start", "--volume=plain:/t")
			for _, image := range []string{"built", "committed", "app"} {
				made, loaded := u.subtree(image), other.subtree(image)
				if report := made.Differences(want) + loaded.Differences(want); report != "" {
					t.Fatalf("the image %s, as made and as loaded:\n%s\n%s", image, report, dockerfile)
				}
				// Python and make compare whole seconds, so none may be rounded up.
				for name, file := range made {
					kt.Equal(t, image+": the second of "+name, loaded[name].ModTime.Unix(), file.ModTime.Unix())
				}
				kt.Equal(t, image+": hard links", linked(other, "--image", image), wantLinked)
			}
		})
	}
}

// Users compare the digests of builds, so a layer's bytes must not change with kern's version.
func TestALayerKeepsItsDigest(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.WriteFile("context/x.tar", string(kt.Layer{kt.Regular("x", "x", 0o640).Xattr("user.a", "1")}.Tar(t)), 0o644)
	u.build(`ADD x.tar /
		RUN rm -r /etc/old /srv/tree; mkdir /srv/tree /a; touch /a/b /a-b /ü; chown 7:8 /x; chmod 4755 /x; seq 99999 >/f; ln /f /f2
		RUN mkfifo /p; ln /p /p2; ln -s $(printf %0200d 1) /l; ln /l /l2`, "--build-arg", "SOURCE_DATE_EPOCH=1000").Exits(0)
	var digests string
	for _, layer := range u.image("app").Layers[2:] {
		digests += " " + layer.DiffID[7:19]
	}
	kt.Equal(t, "digests", digests, " 052a7ad27c3b 2f95e30db875 775ae3a65b57")
}
