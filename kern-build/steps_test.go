package main

import (
	"strings"
	"testing"

	kt "kern/lib/kerntest"
)

// repository serves one Debian package at an address that only the test's own network has.
const repository = `busybox ip link set lo up; busybox ip address add 203.0.113.1/32 dev lo
echo nameserver 127.0.0.53 >resolv.conf; mount --bind resolv.conf /etc/resolv.conf
dnsmasq --conf-file= --pid-file= --no-resolv --no-hosts --local=/test/ --bind-interfaces --listen-address=127.0.0.53 --host-record=packages.test,203.0.113.1
mkdir -p greeter/DEBIAN greeter/usr/bin served
printf '#!/bin/sh\necho greetings\n' | install /dev/stdin greeter/usr/bin/greet
printf '#!/bin/sh\nuseradd --uid 777 --create-home greeter\n' | install /dev/stdin greeter/DEBIAN/postinst
printf 'Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: kern\nDescription: greets\n' >greeter/DEBIAN/control
dpkg-deb --build greeter served/greeter.deb >/dev/null
{ cat greeter/DEBIAN/control; echo Filename: greeter.deb; stat -c 'Size: %s' served/greeter.deb; echo SHA256: $(sha256sum <served/greeter.deb | cut -c -64); } >served/Packages
busybox httpd -p 203.0.113.1:80 -h served; busybox httpd -p 127.0.0.1:81 -h served
`

// nearRepository runs kern in namespaces that have the repository, and end with kern.
func (u user) nearRepository(args ...string) kt.Result {
	u.t.Helper()
	cmd := u.Command("unshare", append([]string{"--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-ec",
		"PATH=$PATH:/usr/sbin; " + repository + `setpriv --reuid "$USER" --regid "$USER" --clear-groups kern "$@"`, "sh"}, args...)...)
	cmd.SysProcAttr.Credential = nil
	return u.Run(cmd)
}

func TestAptAndSudo(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	u.LoadDebian()
	u.nearRepository(u.buildArgs(`FROM debian
RUN rm -rf /etc/apt/sources.list* /etc/apt/apt.conf.d/*prox* && echo 'deb [trusted=yes] http://packages.test ./' >/etc/apt/sources.list
RUN useradd dev && echo 'dev ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/dev
USER dev
RUN sudo apt-get update && sudo apt-get install -y greeter && echo reopened >/dev/stdout
RUN sudo cp /bin/true /capable && sudo setcap cap_net_bind_service=ep /capable
CMD ["greet"]`)...).Exits(0).Says("Setting up greeter", "| reopened")
	const check = "greet; id -un; stat -c %U /home/greeter; /sbin/getcap /capable"
	want := []string{"greetings", "dev", "greeter", "/capable cap_net_bind_service=ep"}
	u.run(check).Prints(want...)
	u.WithPodman().Shell(`kern save app | podman load >&2; podman run --rm --network none app sh -ec "$1"`, check).Prints(want...)
}

func TestNetworks(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	reaches := func(want, option string, flags ...string) {
		t.Helper()
		u.nearRepository(u.buildArgs("RUN "+option+" for to in packages.test 127.0.0.1:81 added; do "+
			"wget -qO /dev/null http://$to/Packages && echo yes || echo no; done | xargs >/reached", append(flags, "--no-cache")...)...).Exits(0)
		u.run("cat /reached").Prints(want)
		for _, name := range []string{"/etc/hosts", "/etc/resolv.conf", "/etc/hostname", "/dev", "/proc"} {
			if _, left := u.tree("app")[name]; left {
				t.Errorf("%s is in the image", name)
			}
		}
	}
	reaches("yes no yes", "", "--add-host", "added:203.0.113.1")
	reaches("no no no", "--network=none")
	reaches("no no no", "", "--network", "none")
	reaches("yes yes no", "", "--network", "host")
}

// A step's namespaces are made while the one before runs, however long that takes.
func TestAStepThatWasBegunAheadIsLikeAnyOther(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	const look = "{ ls /sys/class/net | wc -l; ls /dev/shm; cat /proc/self/uid_map | wc -l; touch /dev/shm/used; } | xargs >>/seen; "
	u.build("RUN " + look + "\nRUN " + look + "sleep 2.2\nRUN --network=none " + look + "\nRUN " + look + "\nRUN " + look).Exits(0)
	u.run("cat /seen").Prints("2 2", "2 2", "1 2", "2 2", "2 2")

	build := u.StartOnTerminal(u.Command("kern", u.buildArgs("RUN sleep 0.3; echo far$$; sleep 0.5; false\nRUN true")...), 24, 80).Await("far1")
	helpers := kt.Descendants(build.Process.Pid)
	build.Await("exit code 1").Finish().Exits(125)
	kt.AwaitEnd(t, helpers...)
}

func TestEveryKindOfAccount(t *testing.T) {
	t.Parallel()
	const file = "COPY --chown=7:8 f /\nUSER app\nWORKDIR /w\nRUN touch mine && id -u >/tmp/id\nUSER root\nRUN echo >>/f && rm -r /srv/tree && mkdir /srv/tree"
	for _, account := range []kt.Account{kt.NoRange, kt.Root} {
		u := as(t, account)
		u.WriteFile("context/f", "", 0o644)
		built := u.build(file).Exits(0)
		kt.Equal(t, "a notice of lost owners", strings.Contains(built.Stderr, "/etc/subuid"), account == kt.NoRange)
		u.run("cat /tmp/id; ls /srv/tree").Prints("1000")

		other := as(t, kt.User)
		other.WriteFile("app.tar", u.Kern("save", "app").Exits(0).Stdout, 0o644)
		other.Kern("load", "-i", "app.tar").Exits(0)
		other.run("stat -c %u:%g /f /w /w/mine; ls /srv/tree").Prints("7:8", "1000:1000", "1000:1000")
	}
}

func TestProgress(t *testing.T) {
	t.Parallel()
	u := as(t, kt.User)
	const file = "RUN echo fine$$; touch /f\nRUN printf 'broken$$\\033]0;title\\a\\n' >&2; exit 7"
	plain := u.build(file).Refuses("[2/3] RUN echo", "[2/3] | fine1", "[3/3] | broken", "[3/3] FAILED", "Dockerfile:3: RUN printf", "exit code 7").Shows()
	kt.Equal(t, "escapes in plain lines", strings.ContainsAny(plain.Stderr, "\x1b\a"), false)
	u.build(file).Refuses("[2/3] cached")
	kt.Equal(t, "a good step under -q", strings.Contains(u.build(file, "-q", "--no-cache").Refuses("| broken").Stderr, "fine1"), false)
	u.build("RUN echo loud", "-q").Exits(0).Quietly()

	onTerminal := func(dockerfile string) *kt.Process {
		return u.StartOnTerminal(u.Command("kern", u.buildArgs(dockerfile, "--no-cache")...), 24, 80)
	}
	if screen := onTerminal(file).Finish().Exits(125).Stdout; !strings.Contains(screen, "FAILED\n  | broken") || strings.Contains(screen, "\x1b]") {
		t.Errorf("the screen has %q", screen)
	}
	onTerminal("RUN echo live$$; sleep 0.5").Await("| live1").Await("Built docker.io/library/app").Finish().Exits(0)

	builds := u.builds()
	kt.Equal(t, "builds", len(builds), 6)
	kt.Equal(t, "image of the last", builds[0].ImageID, u.image("app").ID)
	kt.Equal(t, "error of the one before", strings.Contains(builds[1].Error, "exit code 7"), true)
	u.Shell("kern builds | awk '{ print $2, $4 }' | head -3").Prints("ID IMAGE", "app:latest succeeded", "app:latest failed")
}
