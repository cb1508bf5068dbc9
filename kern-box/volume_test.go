package main

import (
	"testing"

	"kern/lib/kerntest"
)

func TestNamedVolumes(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		l.sh("echo kept >/v/f; mkdir /v/d; touch /v/d/f; chown -R 70:70 /v; chmod 0 /v/d", "-v", "data:/v").Exits(0)
		l.sh("cat /w/f; touch /w/g", "-v", "data:/w:ro").Exits(1).Says("Read-only")
		l.Kern("volume", "create", "--label", "a=b", "spare").Prints("spare")
		l.serve("db", "", "-v", "data:/v")
		l.Shell(`kern volume ls --json | jq -c '.[] | [.name, .boxes, .labels]'; kern volume ls -q -f dangling=true; kern volume inspect -f '{{.Mountpoint}}' data`).
			Prints(`["data",["db"],{}]`, `["spare",[],{"a":"b"}]`, "spare", l.State("volumes/data/data"))
		l.Shell(`kern volume create other; kern volume prune -af --filter label=a=b; kern volume ls -f dangling=1 --format 'table {{.Name}}'`).
			Prints("other", "spare", "NAME", "other")
		l.Kern("volume", "rm", "data").Refuses("in use by db")
		l.Shell("kern stop db; kern gc; kern volume prune -af; kern volume rm data").Refuses("in use by db")
		l.Shell("kern rm -v db; kern box --image busybox -v data:/v -- cat /v/f; kern volume rm data; kern volume ls -q").Prints("db", "kept", "data")
		l.awaitNoScratch()
		l.Kern("volume", "rm", "data").Refuses("no such volume")
		l.Kern("volume", "create", "../x").Refuses("not a valid name")
	})
}

func loadWithVolume(l login) {
	l.Load("pg", map[string]any{"Volumes": map[string]any{"/var/db": struct{}{}}}, kerntest.Busybox(l.t), kerntest.Layer{
		kerntest.Dir("var", 0o755), kerntest.Dir("var/db", 0o2750).Owned(70, 71),
		kerntest.Regular("var/db/conf", "from the image\n", 0o640).Owned(70, 71), kerntest.Hardlink("var/db/twin", "var/db/conf").Owned(70, 71),
		kerntest.Symlink("var/db/link", "conf").Owned(70, 71), kerntest.Symlink("data", "var/db"),
	})
}

func TestANewVolumeStartsWithTheImageContent(t *testing.T) {
	l := user(t)
	loadWithVolume(l)
	l.sh("ls /v", "-v", "data:/v").Prints()
	l.sh("true", "-v", "data:/proc").Refuses("cannot bind data to /proc")
	l.sh("cd /var/db; stat -c '%n %a %u:%g' . link; stat -c '%u %h' conf; cat link; rm twin; echo mine >conf", "--image", "pg", "-v", "data:/var/db").
		Prints(". 2750 70:71", "link 777 70:71", "70 2", "from the image")
	l.sh("ls /data/; cat /data/conf", "--image", "pg", "-v", "data:/var/db").Prints("conf", "link", "mine")
	l.Shell(`seq 6 | xargs -P6 -I N kern box --image pg -v raced:/var/db -- ls /var/db | sort | uniq -c | xargs`).Prints("6 conf 6 link 6 twin")
	l.sh("stat -c %u /var/db; touch /var/db/f", "--image", "pg", "-v", "kept:/var/db", "-u", "70:71", "--keep-id").Prints("70")
}

func TestAnImageVolumeIsHonoured(t *testing.T) {
	everyAccount(t, func(t *testing.T, l login) {
		loadWithVolume(l)
		l.sh("cat /var/db/conf; touch /var/db/f", "--image", "pg", "--read-only").Prints("from the image")
		l.Kern("volume", "ls", "-q").Prints()
		l.awaitNoScratch()

		l.serve("kept", "echo mine >/var/db/f", "--image", "pg")
		l.serve("dropped", "", "--image", "pg")
		l.Shell("kern diff kept; kern rm -f kept; kern rm -fv dropped; kern volume create named").Prints("kept", "dropped", "named")
		l.Shell(`kern box --image busybox -v "$(kern volume ls -q | grep -v named):/v" -- cat /v/f`).Prints("mine")
		l.Shell("echo n | kern volume prune").Refuses("nothing was removed")
		l.Shell("echo y | kern volume prune | wc -l; kern volume ls -q").Prints("1", "named")
	})
}
