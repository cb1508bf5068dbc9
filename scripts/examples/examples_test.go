// Package examples runs docs/examples. Each says at its end what it prints.
package examples

import (
	_ "embed"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kern/lib/kerntest"
)

func TestMain(m *testing.M) { kerntest.Main(m) }

//go:embed testdata/Dockerfile
var standIns string

// apart runs a command as kerntest, in a network whose only other hosts are two web sites.
// So no example can reach a registry, find its port taken, or leave a process behind.
const apart = `busybox ip link set lo up; busybox ip address add 203.0.113.1/32 dev lo
	mount --bind ~/internet/resolv.conf /etc/resolv.conf
	/usr/sbin/dnsmasq -C /dev/null --no-resolv --no-hosts --pid-file --log-facility=/dev/null --address=/example.com/example.org/203.0.113.1
	busybox httpd -p 203.0.113.1:80 -h ~/internet
	setpriv --reuid kerntest --regid kerntest --clear-groups "$@"
	exit # so that this shell stays, to reap orphans`

func runApart(l *kerntest.Login, command ...string) kerntest.Result {
	cmd := l.Command("unshare", append([]string{"--net", "--pid", "--kill-child", "--mount-proc", "bash", "-ec", apart, "bash"}, command...)...)
	cmd.SysProcAttr.Credential = nil
	return l.Run(cmd)
}

func furnished(t *testing.T) *kerntest.Login {
	l := kerntest.As(t, kerntest.User)
	l.WriteFile("internet/resolv.conf", "nameserver 127.0.0.1\n", 0o644)
	l.WriteFile("internet/index.html", "a page\n", 0o644)
	l.Load("alpine", nil, append(kerntest.Busybox(t), kerntest.Regular("etc/motd", "", 0o644)))
	l.LoadDebian()
	l.WriteFile("stand-ins/Dockerfile", standIns, 0o644)
	for _, image := range []string{"python:3.11-slim", "python:3.12-slim", "python:3.13-slim", "redis:7", "nginx:alpine", "postgres:17", "registry:2"} {
		stage, _, _ := strings.Cut(image, ":")
		runApart(l, "kern", "build", "--network=none", "--build-context=host-programs=/usr/bin", "--target", stage, "-t", image, "stand-ins").Exits(0)
	}

	// The sensor acts as /dev/zero.
	if err := unix.Mknod(l.Path("sensor"), unix.S_IFCHR|0o444, int(unix.Mkdev(1, 5))); err != nil {
		t.Fatal(err)
	}
	// The account may be unable to enter the checkout.
	for to, from := range map[string]string{"examples": "docs/examples", "python": "kern-mcp/sdk/python", "node_modules/kern-sandbox": "kern-mcp/sdk/node"} {
		if err := os.CopyFS(l.Path(to), os.DirFS("../../"+from)); err != nil {
			t.Fatal(err)
		}
	}
	l.Env = append(l.Env, "SENSOR="+l.Path("sensor"), "PYTHONPATH="+l.Path("python"), "PATH="+kerntest.Bin+":"+kerntest.PackageManagers(t)+":/usr/bin:/bin")
	return l
}

var promise = regexp.MustCompile(`(?m)^(?:#|//)   (.*)$`)

func TestEveryExample(t *testing.T) {
	home := furnished(t)
	const belongings = `kern ps -aq; kern volume ls -q; kern pod ls -q; kern images -q; ls -A ~`
	before := strings.Fields(home.Shell(belongings).Exits(0).Stdout)
	index := home.Shell(`cat examples/README.md`).Exits(0).Stdout
	examples := strings.Fields(home.Shell(`cd examples; find * -type f -executable`).Exits(0).Stdout)
	if listed := strings.Count(index, "\n| ["); listed != len(examples) || listed == 0 {
		t.Errorf("README.md lists %d examples of %d", listed, len(examples))
	}
	for _, example := range examples {
		t.Run(example, func(t *testing.T) {
			l := kerntest.As(t, kerntest.User)
			l.Env = home.Env // with its images
			if !strings.Contains(index, "]("+example+")") {
				t.Error("README.md does not list it")
			}
			path := home.Path("examples/" + example)
			_, end, _ := strings.Cut(l.Shell(`cat "$1"`, path).Stdout, " Prints:\n")
			if end == "" {
				t.Fatal("it does not say what it prints")
			}
			runApart(l, path).Prints(strings.TrimSuffix(promise.ReplaceAllString(end, "$1"), "\n"))
			l.Shell(belongings).Prints(before...)
		})
	}
}
