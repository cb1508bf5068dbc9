package packaging

import (
	"strings"
	"testing"

	"kern/lib/kerntest"
)

// small has two releases of a few verbs, old and new. Their files differ, and only the first has kern-retired.
var small = made("small", `name=kern-linux-$(uname -m)
	for release in old new; do
		mkdir -p "$1/$release/$name"/{bin,share/man/man1}; cd "$1/$release"
		cp "$2"/kern{,-box,-init,-exec,-stop} $name/bin
		touch $name/share/man/man1/kern{,-box,-init,-exec,-stop}.1
		[ $release = new ] || install /dev/null $name/bin/kern-retired
		echo $release | tee -a $name/bin/* >/dev/null
		tar -c $name | xz -0 >$name.tar.xz; sha256sum $name.tar.xz >$name.tar.xz.sha256; cp "$3/scripts/install" install.sh
	done`, kerntest.Bin, checkout)

// withReleases has writable copies of the small releases in the home folder.
func withReleases(t *testing.T) *kerntest.Login {
	t.Parallel()
	l := newcomer(t)
	l.Shell(`cp -r "$1"/* .`, small(t)).Exits(0)
	return l
}

func TestInstallingFromAGitURL(t *testing.T) {
	t.Parallel()
	l := newcomer(t)
	_, err := asRoot(`git clone -q "file://$1" installer; KERN_INSTALL_DIR=$2 installer/scripts/install box
		[ -z "$(git -C installer status --porcelain --ignored)" ]; rm -rf installer`, repository(t), l.Path("my tools/bin"))
	if err != nil {
		t.Fatal(err)
	}
	l.Shell(`cd "my tools"; find . -type f ! -name '.*' | sort; PATH=$PWD/bin:$PATH; `+firstBox).
		Prints("./bin/kern", "./bin/kern-box", "./share/man/man1/kern-box.1", "./share/man/man1/kern.1", "boxed 1")
}

func TestUpgradingWhileBoxesRunAndStart(t *testing.T) {
	l := withReleases(t)
	l.Shell(`old/install.sh; kern box db --image host -d --init --restart always -- sh -c 'echo run >>/tmp/runs; exec sleep 600'`).Exits(0)
	starter := l.Start(l.Command("bash", "-ec", `until [ -e upgraded ]; do kern box --image host -- true; echo started; done`)).Await("started")
	l.Shell(`new/install.sh >/dev/null; touch upgraded; tail -qc 4 .local/bin/kern-* | uniq; ls .local/bin | xargs`).
		Prints("new", "kern kern-box kern-exec kern-init kern-stop")
	starter.Finish().Exits(0).Quietly()
	l.Shell(`kern exec db cat /tmp/runs`).Prints("run")
	// The old supervisor starts the box again, with the new kern-init in it.
	l.Shell(`kern exec db kill 1 || true`)
	kerntest.Eventually(t, "the box runs again", func() bool { return l.Shell(`kern exec db cat /tmp/runs`).Stdout == "run\nrun\n" })
	l.Shell(`new/install.sh --uninstall`).Exits(1).Says("boxes are running", "kern stop --all")
	l.Shell(`kern stop db`).Prints("db")
}

func TestSomeVerbsAndUninstalling(t *testing.T) {
	l := withReleases(t)
	const files = ` >/dev/null; find .local/{bin,share/man} -type f ! -name '.*' -printf '%f\n' | LC_ALL=C sort | xargs`
	l.WriteFile(".local/bin/kern-mine", "", 0o755)
	l.Shell(`new/install.sh box` + files).Prints("kern kern-box kern-box.1 kern-mine kern.1")
	l.Shell(`kern box --image host -d -- true`).Refuses("kern-init", "install it")
	l.Shell(`new/install.sh kern-exec` + files).Prints("kern kern-box kern-box.1 kern-exec kern-exec.1 kern-mine kern.1")
	l.Shell(`new/install.sh --uninstall stop`).Exits(1).Says("'stop' is not installed")
	l.Shell(`new/install.sh --uninstall box` + files).Prints("kern kern-exec kern-exec.1 kern-mine kern.1")
	l.Shell(`new/install.sh --uninstall >/dev/null; ls -A .local/bin; find .local/share/man -type f; cat .local/share/kern/format`).Prints("kern-mine", "1")
	l.Shell(`new/install.sh --uninstall`).Exits(1).Says("has installed nothing")
}

func TestWhereItInstalls(t *testing.T) {
	l := withReleases(t)
	said := l.Shell(`KERN_INSTALL_DIR='~/a b$(c)/' new/install.sh box; ls 'a b$(c)' | xargs`).Exits(0).Stdout
	if !strings.HasSuffix(said, "not on your PATH; add it.\nkern kern-box share\n") {
		t.Errorf("it says %q", said)
	}
	root := kerntest.As(t, kerntest.Root)
	root.Run(root.Command("unshare", "--mount", "sh", "-ec", `mount -t tmpfs none /usr/local; umask 077; "$0" box >/dev/null
		cd /usr/local; stat -c '%a %U %n' bin bin/kern-box share/man/man1/kern.1`, l.Path("new/install.sh"))).
		Prints("755 root bin", "755 root bin/kern-box", "644 root share/man/man1/kern.1")
}

func TestAFailedInstallChangesNothing(t *testing.T) {
	l := withReleases(t)
	l.Shell(`old/install.sh`).Exits(0)
	const inventory = `find .local -type f | sort | xargs cksum`
	before := l.Shell(inventory).Exits(0).Stdout
	for script, reason := range map[string]string{
		`echo >>$archive; bad/install.sh`:                                       "has the checksum",
		`: >$archive.sha256; bad/install.sh`:                                    "has the checksum",
		`rm $archive.sha256; bad/install.sh --from "$1/bad"`:                    "cannot get http://",
		`truncate -s 1M $archive; sha256sum $archive >$archive.sha256; bad/i*`:  "cannot unpack",
		`chmod a-w $pages; trap "chmod u+w $pages" EXIT; new/install.sh`:        "cannot write",
		`uname() { echo Linux riscv64; }; export -f uname; bash new/install.sh`: "on x86_64 or aarch64",
		`new/install.sh box bxo`:                                                "there is no verb 'bxo'",
		`new/install.sh --prefix`:                                               "neither a flag nor a verb",
		`cat new/install.sh | sh`:                                               "--from URL",
	} {
		l.Shell(`rm -rf bad; cp -r new bad; archive=$(echo bad/*.xz) pages=.local/share/man/man1; `+script, serve(t, l.Home)).Exits(1).Says(reason)
		if l.Shell(inventory).Stdout != before {
			t.Fatalf("%s changed the installation", script)
		}
	}
	// As a program on Windows saves it.
	l.Shell(`sum=$(echo new/*.sha256); printf '\xef\xbb\xbf%s\r\n' "$(cut -c-64 $sum | tr a-f A-F)" >$sum; new/install.sh`).Exits(0)
}

func TestAnotherProgramCalledKernIsSpared(t *testing.T) {
	l := withReleases(t)
	l.WriteFile(".local/bin/kern", "another", 0o755)
	l.Shell(`new/install.sh`).Exits(1).Says(".local/bin/kern is there already", "--force")
	l.Shell(`ls -A .local/bin; cat .local/bin/kern`).Prints("kern", "another")
	l.Shell(`new/install.sh --force >/dev/null; ` + firstBox).Prints("boxed 1")
}
