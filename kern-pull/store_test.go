package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"kern/lib/imagestore"
	kt "kern/lib/kerntest"
)

func TestImages(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.do("images").Prints("REPOSITORY   TAG   IMAGE ID   CREATED   SIZE   PLATFORM")
	u.do("images", "-q").Prints()
	u.load(kt.Archive(t, small("app:1 app:latest example.test/team/app:1"), small(""))).Exits(0)
	id := u.image("app").ID
	short := imagestore.ShortID(id)

	u.Shell(`kern-images | awk 'NR > 1 {print $1, $2, $(NF-1)}'`).
		Prints("app 1 2.05kB", "app latest 2.05kB", "example.test/team/app 1 2.05kB", "<none> <none> 1.54kB")
	u.do("images", "-q", "app").Prints(short)
	u.Shell("kern-images app | wc -l; kern-images app:latest | wc -l; kern-images other | wc -l").Prints("3", "2", "1")
	u.do("images", "--json", "app:1").Prints(fmt.Sprintf(
		`[{"image":"docker.io/library/app:1","id":%q,"platform":"linux/%s","created":"2020-02-03T04:05:06Z","size":2048,"layers":1}]`, id, runtime.GOARCH))
	u.do("images", "App").Refuses("lower case")

	for _, ref := range []string{"app:1", "library/app", "index.docker.io/library/app:1", id, imagestore.Hex(id), short, "sha256:" + short, short[:4]} {
		kt.Equal(t, ref, u.image(ref).ID, id)
	}
	for _, ref := range []string{"app:2", "team/app:1", "app@" + id, short[:2], digestOf(nil)} {
		if _, err := u.store().Use(ref); !errors.Is(err, imagestore.ErrNotFound) {
			t.Errorf("%s: got %v, want ErrNotFound", ref, err)
		}
	}
	if _, err := u.store().Use("../x"); err == nil || errors.Is(err, imagestore.ErrNotFound) {
		t.Errorf("an invalid name gave %v", err)
	}
}

func TestRmi(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	base := small("base:1 base:2 base:3")
	child := kt.Image{Name: "child", Layers: append(base.Layers, kt.Layer{file("own")})}
	u.load(kt.Archive(t, base, child)).Exits(0)
	baseID, childID := u.image("base:1").ID, u.image("child").ID
	kt.Equal(t, "layers and marks", len(u.glob("layers/*/*")), 2+2)

	u.do("rmi", "base:1").Prints("Untagged: docker.io/library/base:1")
	u.do("rmi", baseID).Refuses("has 2 names", "--force")
	u.do("rmi", "-f", imagestore.ShortID(baseID), "absent").
		Prints("Untagged: docker.io/library/base:2", "Untagged: docker.io/library/base:3", "Deleted: "+baseID)
	u.inside("child", "ls").Prints("id", "own")

	held, err := u.store().Use("child")
	kt.Must(t, err)
	u.do("rmi", "child").Refuses("in use")
	u.do("rmi", "-f", childID).Refuses("in use")
	u.load(kt.Archive(t, child)).Exits(0)
	u.do("rmi", "-f", "child").Prints("Untagged: docker.io/library/child:latest")
	u.inside(childID, "ls").Prints("id", "own")
	release(held)

	kt.Equal(t, "after a failure", u.do("rmi", "absent", childID).Refuses("no such image: absent").Stdout, "Deleted: "+childID+"\n")
	u.hasNothingStored()
}

func TestMovedNameLeavesTheOldImage(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	old := kt.Decode[imagestore.Line](t, u.Load("app", nil, kt.Layer{file("old")}).Stdout)
	u.Load("app", nil, kt.Layer{file("new")})
	u.inside("app", "ls").Prints("new")
	u.inside(old.ID, "ls").Prints("old")
}

func TestDamagedStoreIsRepairedByRemoval(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.Load("app", nil, kt.Layer{file("f")})
	image := u.image("app")
	kt.Must(t, os.Remove(u.store().BlobPath(image.Layers[0].Blob)))
	u.do("pull", "--unpack-as", "5:5", "app").Refuses("missing from the store", "kern rmi -f")
	kt.Must(t, os.WriteFile(u.glob("images/records/*")[0], []byte("{"), 0o600))
	u.do("images").Refuses("damaged", "kern rmi -f "+imagestore.ShortID(image.ID))
	u.do("rmi", "-f", imagestore.ShortID(image.ID)).Exits(0)
	u.hasNothingStored()
}

func TestLoadRmiAndUseRace(t *testing.T) {
	t.Parallel()
	u := as(t, kt.NoRange)
	for _, name := range []string{"a", "b"} {
		image := kt.Image{Name: name, Layers: []kt.Layer{{file("shared/f")}, {file("shared/" + name)}}}
		u.WriteFile(name+".tar", string(kt.Archive(t, image).Tar(t)), 0o644)
	}
	var results [4]kt.Result
	var writers sync.WaitGroup
	for i := range results {
		writers.Go(func() {
			results[i] = u.Shell(`for _ in {1..12}; do kern-load -i $1.tar; kern-rmi $1 || true; done`, []string{"a", "b"}[i%2])
		})
	}
	done := make(chan struct{})
	go func() { writers.Wait(); close(done) }()

	uses := 0
	kt.Eventually(t, "the writers end", func() bool {
		if held, err := u.store().Use("a"); err == nil {
			uses++
			for i, name := range []string{"f", "a"} {
				if _, err := os.Stat(u.State("layers/flat/" + held.Layers[i].Folder + "/shared/" + name)); err != nil {
					t.Error(err)
				}
			}
			release(held)
		} else if !errors.Is(err, imagestore.ErrNotFound) {
			t.Error(err)
		}
		select {
		case <-done:
			return true
		default:
			return false
		}
	})
	kt.Equal(t, "the image was seen", uses > 0, true)
	for _, result := range results {
		for said := range strings.Lines(result.Exits(0).Stderr) {
			if !strings.Contains(said, "in use") && !strings.Contains(said, "no such image") {
				t.Error(said)
			}
		}
	}
	u.do("rmi", "-f", "a", "b").Exits(0)
	u.hasNothingStored()
}

func TestTag(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.do("tag", "app", "new").Refuses("no such image: app")
	u.load(kt.Archive(t, small("app"), small("other"))).Exits(0)
	app, other := u.image("app").ID, u.image("other").ID

	u.do("tag", "app", "localhost:5000/team/app:1").Prints().Quietly()
	u.do("tag", imagestore.ShortID(app), "app:2").Prints()
	u.do("tag", "app", "app").Prints()
	u.do("tag", "app", "other").Prints()
	u.Shell("kern-images --json | jq -r '.[].image' | LC_ALL=C sort").
		Prints("docker.io/library/app:2", "docker.io/library/app:latest", "docker.io/library/other:latest", "localhost:5000/team/app:1", other)
	u.inside("other", "cat id").Prints("app")

	u.do("tag", digestOf(nil), "new").Refuses("no such image")
	u.do("tag", "app", "New").Refuses("lower case")
	u.do("tag", "app", "host").Refuses("reserved")
	u.do("tag", "app", "new:1@"+app).Refuses("name it new:1")
	u.Shell(`for i in {1..20}; do kern-tag app many:$i & done; wait; kern-images --json many | jq length`).Prints("20")
}

func TestDanglingImages(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.do("rmi", "--dangling").Prints()
	var ids []string
	for _, version := range []string{"used", "unused", "current"} {
		ids = append(ids, kt.Decode[imagestore.Line](t, u.Load("app", nil, kt.Busybox(t), kt.Layer{file(version)}).Stdout).ID)
	}
	u.do("box", "kept", "-d", "--image", ids[0], "--", "true").Exits(0)
	u.do("wait", "kept").Exits(0)

	u.Shell("kern-images -qf dangling=true | wc -l").Prints("2")
	u.do("images", "-qf", "dangling=false").Prints(imagestore.ShortID(ids[2]))
	u.do("rmi", "--dangling").Prints("Deleted: " + ids[1]).Quietly()
	u.do("rm", "kept").Exits(0)
	u.Shell("kern-rmi $(kern-images -qf dangling=true)").Prints("Deleted: " + ids[0])
	u.do("rmi", "--dangling", "app").Exits(0)
	u.hasNothingStored()
}
