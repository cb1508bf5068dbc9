package main

import (
	"bytes"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

// runningAndStopped runs a test on a box called db in both states.
func runningAndStopped(t *testing.T, account kerntest.Account, script string, test func(l login)) {
	for _, state := range []string{"running", "stopped"} {
		t.Run(string(account)+" "+state, func(t *testing.T) {
			t.Parallel()
			l := as(t, account)
			l.serve("db", strings.ReplaceAll(script, "$HOST", l.Home), "-v", "data:/data")
			if state == "stopped" {
				l.Kern("stop", "db").Exits(0)
			}
			test(l)
		})
	}
}

func TestCopying(t *testing.T) {
	const files = `mkdir -p /d/sub; echo one >/d/f; ln /d/f /d/hard; ln -s f /d/link; echo two >/data/v; chmod 4750 /d/f; touch -d '2020-01-02 03:04:05' /d/f
		chmod 700 /d; chown -R 70:70 /d/sub /data; chmod 700 /data`
	for _, account := range []kerntest.Account{kerntest.User, kerntest.NoRange, kerntest.Root} {
		runningAndStopped(t, account, files, func(l login) {
			l.Shell(`kern cp db:/d out; kern cp db:/d out; kern cp db:data/v .; kern cp -L db:/d/link followed; mkdir flat; kern cp db:/d/. flat
				find out flat v followed -not -user "$USER"; cat v followed; TZ=UTC stat -c '%a %h %y' out/d/f; readlink out/link; ls flat | xargs`).
				Prints("two", "one", "750 2 2020-01-02 03:04:05.000000000 +0000", "f", "f hard link sub")
			l.Shell(`mkdir -p in/deep; echo three >in/deep/g; echo new >v
				kern cp in db:/made; kern cp in db:/d; kern cp v db:/data/; kern cp v db:/d/link; tar -c in | kern cp - db:/tmp
				kern cp db:/d/f - | tar -xO; kern cp db:/tmp/in - | tar -tv --numeric-owner | awk '{print $2, $6}'`).
				Prints("new", "0/0 in/", "0/0 in/deep/", "0/0 in/deep/g")
			l.Shell(`kern cp db:/made/deep/g - | tar -xO; kern cp db:/d/in/deep/g - | tar -xO; kern cp db:/data/v - | tar -xO`).Prints("three", "three", "new")
			l.Kern("cp", "db:/absent", ".").Refuses("/absent in the box", "no such file")
			l.Kern("cp", "v", "db:/absent/").Refuses("/absent/ in the box")
			l.Kern("cp", "in", "db:/bin/busybox").Refuses("cannot replace")
			l.Kern("cp", "v", "w").Refuses("BOX:PATH")
			l.Shell("kern start db; kern exec db cat /made/deep/g").Prints("db", "three")
		})
	}
}

func TestACopyOutlastsTheBox(t *testing.T) {
	for _, account := range []kerntest.Account{kerntest.User, kerntest.NoRange, kerntest.Root} {
		l := as(t, account)
		l.serve("db", "echo kept >/d/z/f; head -c 1000000 /dev/zero >/d/a", "-v", "data:/d/z")
		// The pause lets the box's mounts go, as they would if nothing held them.
		l.Shell(`kern cp db:/d - | { dd bs=512 count=1 status=none; kern stop db >/dev/null; sleep 0.3; cat; } | tar -xO d/z/f`).Prints("kept")
	}
}

// A supervisor that is held up has not yet recorded the end.
func TestVerbsOnABoxThatHasJustEnded(t *testing.T) {
	l := user(t)
	const script = `flag=$1; shift
		for verb; do
			kern box db $flag --image busybox -- sleep 1000 >/dev/null
			pid=$(kern inspect -f '{{.State.Pid}}' db); supervisor=$(ps -o ppid= $pid)
			kill -STOP $supervisor; kill -KILL $pid
			until [ "$(ps -o state= $pid)" = Z ]; do sleep 0.01; done
			{ sleep 0.2; kill -CONT $supervisor; } &
			kern $verb 2>&1 >/dev/null && echo done; wait; kern rm -f db >/dev/null 2>&1 || true
		done`
	const cp, commit, notRunning = "cp db:/bin/busybox .", "commit db app", "kern: box db is not running"
	l.Shell(script, "-d", cp, commit, "pause db", "stats --no-stream db").Prints("done", "done", notRunning, notRunning)
	said := l.Shell(script, "-d --rm", cp, commit).Exits(0).Stdout
	kerntest.Equal(t, "refusals in "+said, strings.Count(said, "no such box"), 2)
}

func TestLinksInABoxNeverReachTheHost(t *testing.T) {
	const links = `ln -s $HOST/private /absolute; ln -s ../../../../../../../../../..$HOST/private /relative; ln -s /proc/self/root$HOST/private /magic
		mkdir -p /trap /second/trap/dir; ln -s $HOST/private /trap/dir; ln -s $HOST/private/secret /trap/file; echo box | tee /second/trap/file /second/trap/dir/secret`
	runningAndStopped(t, kerntest.User, links, func(l login) {
		l.WriteFile("private/secret", "host\n", 0o644)
		for _, link := range []string{"/absolute", "/relative", "/magic"} {
			l.Kern("cp", "db:"+link+"/secret", "stolen").Exits(125)
			l.Kern("cp", "-L", "db:"+link, "stolen").Exits(125)
			l.Kern("cp", "/etc/passwd", "db:"+link+"/secret").Exits(125)
		}
		l.Shell("kern cp db:/trap .; kern cp db:/second/trap/file trap/file; cat trap/file").Prints("box")
		l.Kern("cp", "db:/second/trap", ".").Refuses("cannot replace")
		for _, archive := range []kerntest.Layer{
			{kerntest.Regular("../escaped", "", 0o644)},
			{kerntest.Symlink("l", "/etc"), kerntest.Regular("l/escaped", "", 0o644)},
			{kerntest.Hardlink("h", "../etc/passwd")},
		} {
			cmd := l.Command("kern", "cp", "-", "db:/tmp")
			cmd.Stdin = bytes.NewReader(archive.Tar(l.t))
			l.Run(cmd).Exits(125)
		}
		l.Shell("cat private/*; ! ls stolen").Prints("host")
	})
}

func TestCopyingOntoMounts(t *testing.T) {
	l := user(t)
	l.Shell("echo old and long | tee rw >ro; echo new >new; mkdir gone").Exits(0)
	l.serve("db", "", "-v", "./rw:/rw", "-v", "./ro:/ro:ro", "-v", "./gone:/gone", "--tmpfs", "/t")
	l.Shell(`kern cp new db:/rw; kern cp rw db:/rw; kern cp new db:/etc/hostname; kern cp new db:/t; cat rw
		kern exec db sh -c 'cat /etc/hostname /t/new; grep -c " /r[ow] " /proc/mounts'`).Prints("new", "new", "new", "2")
	l.Kern("cp", "new", "db:/ro").Refuses("/ro", "read-only")

	l.Shell("kern stop db; rmdir gone; kern cp db:/ro - | tar -xO").Prints("db", "old and long").Says("gone no longer exists")
	for _, lost := range []string{"/t", "/dev/shm/f", "/etc/hosts"} {
		l.Kern("cp", "new", "db:"+lost).Refuses(lost, "start the box first")
	}
}

func TestCopyingSparesSpecialFiles(t *testing.T) {
	l := user(t)
	l.serve("db", "mkdir /d; touch /d/pipe")
	l.Shell("mkdir d; mkfifo d/pipe; ln -s d/pipe link; touch f").Exits(0)
	for _, places := range []string{"f db:/dev/null", "db:/etc/passwd d/pipe", "db:/etc/passwd link", "db:/d .", "db:/dev/zero out", "db:/proc/cpuinfo out", "<(:) db:/f"} {
		l.Shell("kern cp " + places).Refuses("a device")
	}
	l.Shell("test -p link; test ! -e out; kern exec db test -c /dev/null").Exits(0)
	l.Shell("echo text | kern cp - db:/tmp").Refuses("tar stream")
}

func TestRestoringATarStreamWithItsOwners(t *testing.T) {
	l := user(t)
	l.serve("db", "mkdir /d; touch /d/f; chown -R 70:71 /d; chmod 2750 /d/f")
	l.Shell("kern cp db:/d - | kern cp -a - db:/tmp; kern exec db stat -c '%u:%g %a' /tmp/d /tmp/d/f").Prints("70:71 755", "70:71 2750")
	l.Kern("cp", "-a", "db:/d", ".").Refuses("--archive")
}
