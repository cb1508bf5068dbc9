package packaging

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"kern/lib/kerntest"
	"kern/lib/version"
)

var (
	native  = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	foreign = map[string]string{"amd64": "aarch64", "arm64": "x86_64"}[runtime.GOARCH]
)

func TestTheArchiveFromLoopback(t *testing.T) {
	t.Parallel()
	l, url := newcomer(t), serve(t, released(t, ""))
	l.Shell(`curl -fsS "$1/install.sh" | sh -s -- --from "$1/" >/dev/null; `+firstBox, url).Prints("boxed 1")
	// They are the executables that all the other tests have run, though built in another folder.
	l.Shell(`diff -r -x .kern-installed "$1" .local/bin`, kerntest.Bin).Prints()
	l.Shell(`cd .local/share; head -qn 1 man/man1/kern-box.1 zsh/*/_kern; grep -c ^complete bash-completion/*/kern fish/*/kern.fish`).Prints(
		`.TH KERN\-BOX 1 "" "kern `+version.Number+`" "kern manual"`, "#compdef kern",
		"bash-completion/completions/kern:1", "fish/vendor_completions.d/kern.fish:3")
}

func TestTheInstallerPicksTheArchitecture(t *testing.T) {
	t.Parallel()
	l := newcomer(t)
	l.WriteFile(".local/bin/uname", "#!/bin/sh\n[ $1 = -m ] && echo "+foreign+" || echo Linux\n", 0o755)
	l.Shell(`"$1" box`, released(t, "install.sh")).Exits(0)
	program, err := elf.Open(l.Path(".local/bin/kern-box"))
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	if want := map[string]elf.Machine{"x86_64": elf.EM_X86_64, "aarch64": elf.EM_AARCH64}[foreign]; program.Machine != want {
		t.Errorf("on %s it installs for %v", foreign, program.Machine)
	}
}

func TestSizesAndChecksums(t *testing.T) {
	t.Parallel()
	for _, arch := range []string{native, foreign} {
		if info, _ := os.Stat(released(t, "kern-linux-"+arch+".tar.xz")); info.Size() >= 45e6 {
			t.Errorf("%s has %d bytes", info.Name(), info.Size())
		}
	}
	// Two archives, packages and wheels; the installer, the npm package and the two for Windows.
	newcomer(t).Shell(`cd "$1"; ls | wc -l; sha256sum -c *.sha256 | grep -c OK`, released(t, "")).Prints("20", "10")
}

func TestAnotherBuilderGetsTheSameBytes(t *testing.T) {
	t.Parallel()
	output, err := asRoot(`umask 077; git clone -q "file://$1" builder
		TZ=Asia/Tokyo GOAMD64=v3 GOFLAGS=-gcflags=-N XZ_OPT=--check=none builder/scripts/release again $2 >/dev/null; ls again | wc -l`, repository(t), native)
	if err != nil || output != "8\n" {
		t.Fatal(output, err)
	}
	if _, err := asRoot(`for file in again/*; do cmp $file "$1/${file#*/}"; done`, released(t, "")); err != nil {
		t.Error(err)
	}
	// The npm package would take a second architecture to make again.
	newcomer(t).Shell(`TZ=UTC tar --full-time -tvf "$1" | awk '{ print $2, $4, $5 }' | uniq`, released(t, "*.tgz")).Prints("root/root 2023-11-14 22:13:20")
}

func TestTheDebInAGuest(t *testing.T) {
	t.Parallel()
	job := t.TempDir()
	script := `dpkg --install kern.deb >/dev/null; dpkg-query -W kern
		runuser -u user -- env HOME=/home/user ` + firstBox + `
		ls /usr/share/{man/man1/kern.1.gz,zsh/vendor-completions/_kern}
		dpkg --purge kern >/dev/null; find /usr/bin -name 'kern*' ! -name kernel-install`
	output, err := asRoot(`cp "$1" "$2/kern.deb"; "$3" --root "$2" bash -ec "$4" 2>"$2/errors" || { cat "$2/errors"; false; }`,
		released(t, "kern_*_amd64.deb"), job, filepath.Join(checkout, "scripts/guest"), script)
	want := "kern\t" + version.Number + "\nboxed 1\n/usr/share/man/man1/kern.1.gz\n/usr/share/zsh/vendor-completions/_kern\n"
	if err != nil || output != want {
		t.Errorf("the guest prints %q, want %q: %v", output, want, err)
	}
	newcomer(t).Shell(`dpkg-deb -f "$1" Architecture`, released(t, "kern_*_arm64.deb")).Prints("arm64")
}

// WSL is not to be had here, so its root is entered as WSL enters it: as the user that wsl.conf names.
func TestTheWSLRootRunsABox(t *testing.T) {
	t.Parallel()
	l := kerntest.As(t, kerntest.Root)
	l.Run(l.Command("unshare", "--mount", "bash", "-ec", `mkdir root; tar -xf "$0" -C root --numeric-owner
		mount --bind root root; cd root; for dir in proc sys dev; do mount --rbind /$dir $dir; done
		busybox pivot_root . mnt; hash -r; umount -l /mnt; cd /; user=$(sed -n 's/^default=//p' /etc/wsl.conf)
		su - $user -c 'id -u; kern box --image host -u 1234 -- cat /proc/self/uid_map | wc -l'
		su - $user -c "$1"; cat /etc/apt/sources.list`, released(t, "kern-wsl-x86_64.tar.gz"), firstBox)).Prints("1000", "2", "boxed 1")
}

func TestReleaseMistakes(t *testing.T) {
	t.Parallel()
	newcomer(t).Shell(`"$1/scripts/release" out riscv64`, repository(t)).Exits(1).Says("there is no part 'riscv64'")
}
