package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"kern/lib/kerntest"
)

func TestAnEarlyCallWaitsForTheImage(t *testing.T) {
	l := user(t)
	// The build takes longer than that call's deadline.
	kerntest.Equal(t, "the first call", sandboxImage.firstCall.StructuredContent.Stdout, "done\n")
	if !slices.ContainsFunc(sandboxImage.progress, func(line string) bool { return strings.HasPrefix(line, "building the sandbox image") }) {
		t.Errorf("its progress was %q", sandboxImage.progress)
	}
	s := l.serve()
	s.python("import sys; sys.version_info[:2]").shows("(3, 12)")
	kerntest.Equal(t, "stderr of a later server", s.finish(), "")
}

func TestAnImageThatCannotBeHad(t *testing.T) {
	t.Parallel()
	l := as(t, kerntest.User)
	s := l.serve()
	s.python("1").fails("cannot be built", "127.0.0.1:1", "KERN_MCP_IMAGE=host")
	s.write("files", "still work")

	registry := kerntest.StartRegistry(t)
	s = l.serve("IMAGE=" + registry.Host + "/late")
	s.sh("true").fails("cannot be pulled", "KERN_MCP_IMAGE=host")
	registry.Push(kerntest.Image{Name: "late", Config: object{"Entrypoint": []string{"false"}, "User": "1234",
		"Volumes": object{"/etc": object{}, "/a,b": object{}, "/workspace/": object{}}}, Layers: []kerntest.Layer{kerntest.Busybox(t)}})
	s.sh("id -u; touch f").exits(0).says("1234")
	s.sh("cat /etc/passwd; touch /etc/f /a,b/f").exits(1).says("root:", "/etc/f: Read-only", "/a,b/f: Read-only")
	s.python("1").fails("has no python3")
	s.run("node", "1").fails("has no node")
}

func TestHostImageOnEveryAccount(t *testing.T) {
	t.Parallel()
	for _, account := range []kerntest.Account{kerntest.User, kerntest.NoRange, kerntest.Root} {
		for _, boxUser := range []string{"", "1000"} {
			l := as(t, account)
			l.WriteFile("w/from-host", "a", 0o600)
			s := l.serve("IMAGE=host", "WORKSPACE=~/w", "USER="+boxUser)
			s.write("sub/from-tool", "b")
			s.python("import os; print('uid', os.getuid())\nfor name in 'from-host', 'sub/from-tool', 'sub/from-box': open(name, 'a').write('c')").
				exits(0).says("uid " + map[string]string{"": "0", "1000": "1000"}[boxUser])
			s.finish()
			l.Shell("cd w; cat from-host sub/from-tool sub/from-box; echo; stat -c %u sub/from-box").Prints("acbcc", strconv.Itoa(l.UID))
		}
	}
}

func TestGarbageFallsBackOnTheDefault(t *testing.T) {
	l := user(t)
	garbage := []string{"MEMORY_MB=-1", "TIMEOUT=NaN", "WORKSPACE_MAX_MB=lots", "TMPFS_MB=1.5", "PREWARM=-2", "KERNEL=maybe", "QUIET=2",
		"PROFILES=--privileged", "EGRESS_ALLOW=http://x/y"}
	s := l.serve(append(garbage, "TIMEOUTS=1")...)
	holds(t, string(s.call("tools/list", nil).Result), "60 s and 1024 MiB", "64 MiB of scratch", "no network", "fresh box")
	s.python("1").shows("1")
	stderr := s.finish()
	holds(t, stderr, append(garbage, "did you mean KERN_MCP_TIMEOUT?")...)
	kerntest.Equal(t, "lines", strings.Count(stderr, "\n"), len(garbage)+1)
}

func TestTmp(t *testing.T) {
	l := user(t)
	const size = "import shutil; shutil.disk_usage('/tmp').total >> 20"
	l.serve().python(size).shows("64")
	l.serve("TMPFS_MB= 5 ").python(size).shows("5")
	s := l.serve("TMPFS_MB=0")
	s.sh("touch /tmp/f").exits(1).says("Read-only")
	s.python(chart + "None").shows("<image>")
}

func TestProfiles(t *testing.T) {
	l := user(t)
	l.Shell("kern config add vcpu:small --memory 80m; kern config add vdisk:scratch --size 8m").Exits(0)
	const need = "len([bytearray(b'x') * 2**20 for _ in range(300)])"
	s := l.serve("PROFILES=vcpu:small, vdisk:scratch", "MEMORY_MB=0")
	s.python(need).faults(137, "oom").says("80 MiB")
	s.sh("touch /vdisk/scratch/f").shows()
	l.serve("PROFILES=vcpu:small").python(need).shows("300")
	l.serve("PROFILES=vcpu:absent").python("1").fails("absent")
}

func TestRefusedWorkspaces(t *testing.T) {
	t.Parallel()
	l := as(t, kerntest.User)
	l.WriteFile(".ssh/id_ed25519", "", 0o600)
	l.WriteFile("project/.aws/credentials", "", 0o600)
	l.Shell("ln -s . home").Exits(0)
	for path, why := range map[string]string{
		"~": "home folder", l.Home + "/": "home folder", "home": "home folder", "/var": "home folder", "/": "whole file system",
		"/etc": "/etc", "/etc/ssl": "/etc", ".ssh": "credentials", "project": "credentials", "tmp": "other servers",
		".local": "kern's state", ".local/share/kern/volumes": "kern's state",
	} {
		l.Run(l.command("IMAGE=host", "WORKSPACE="+path)).Refuses("is refused", why)
	}
	l.Shell(`mkdir -p app/.venv; cp "$(command -v kern-mcp)" app/.venv; KERN_MCP_WORKSPACE=app app/.venv/kern-mcp`).Refuses("could replace", ".venv/kern-mcp")
	l.Run(l.command("IMAGE=host", "WORKSPACE=.config", "PROFILES=vcpu:any")).Refuses("could replace", "kern.toml")
	l.Shell("ls -A tmp").Prints()
}

func TestFindingKern(t *testing.T) {
	t.Parallel()
	l := as(t, kerntest.User)
	l.Shell(`mkdir alone; cp "$(command -v kern-mcp)" alone`).Exits(0)
	l.WriteFile("wrapper", fmt.Sprintf("#!/bin/sh\necho $1 >>%s\nexec %s/kern \"$@\"", l.Path("verbs"), kerntest.Bin), 0o755)
	alone := func(env ...string) *server {
		cmd := l.Command(l.Path("alone/kern-mcp"))
		cmd.Env = slices.Concat(l.Env, []string{"KERN_MCP_IMAGE=host"}, env)
		return l.start(cmd)
	}
	alone().sh("echo on PATH").shows("on PATH")
	alone("PATH=/usr/bin:/bin", "KERN_BIN=./wrapper").sh("true").shows()
	l.Shell("sort -u verbs").Prints("box")
	l.Shell("KERN_BIN=/absent kern-mcp").Refuses("KERN_BIN=/absent")
	l.Shell("PATH=/usr/bin alone/kern-mcp").Refuses("neither beside")
}

// serveInWorld starts a server in a network with no link to any other, where one.test and two.test serve the folder www.
func (l login) serveInWorld(settings ...string) *server {
	l.WriteFile("dns.py", `import socket
s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("127.0.0.53", 53)); open("listening", "w")
while True:
    query, client = s.recvfrom(512)
    question = query[12:query.index(0, 12) + 5]
    answer = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + bytes([203, 0, 113, 1 if b"one" in question else 2]) if question[-3] == 1 else b""
    s.sendto(query[:2] + b"\x81\x80\0\1\0" + bytes([bool(answer)]) + bytes(4) + question + answer, client)`, 0o644)
	cmd := l.Command("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-ec", `
		busybox ip link set lo up; for n in 1 2; do busybox ip address add 203.0.113.$n/32 dev lo; done
		echo nameserver 127.0.0.53 >resolv.conf; mount --bind resolv.conf /etc/resolv.conf
		rm -f listening; python3 dns.py >&2 & busybox httpd -h www >&2
		until [ -e listening ]; do sleep 0.01; done
		exec setpriv --reuid "$0" --regid "$1" --clear-groups kern-mcp`, strconv.Itoa(l.UID), strconv.Itoa(l.GID))
	cmd.Env, cmd.SysProcAttr = l.command(settings...).Env, &syscall.SysProcAttr{Setsid: true}
	return l.start(cmd)
}

func TestEgressAndNotes(t *testing.T) {
	l := user(t)
	l.WriteFile("www/page", "served\n", 0o644)
	const fetch = "import urllib.request as u; print(u.urlopen('http://%s/page').read().decode(), end='')"
	s := l.serveInWorld("EGRESS_ALLOW=one.test")
	holds(t, string(s.call("tools/list", nil).Result), "reaches only one.test", `"openWorldHint":true`)
	s.python(fmt.Sprintf(fetch, "one.test")).shows("served")
	lacks(t, s.python(fmt.Sprintf(fetch, "two.test")).exits(1).text(), "egress denied")
	s.python(fmt.Sprintf(fetch, "203.0.113.2")).exits(1)
	s.finish()

	for _, kernel := range []string{"KERNEL=0", "KERNEL=1"} {
		s = l.serveInWorld("EGRESS_ALLOW=one.test", "QUIET=0", kernel)
		r := s.python("import os, time; os.system('nslookup two.test >/dev/null 2>&1'); time.sleep(0.3)")
		r.exits(0).says(`[kern: egress denied: the name "two.test"`)
		s.python("1").shows("1")
		s.finish()
	}
}

func TestSetup(t *testing.T) {
	l := user(t)
	l.WriteFile("wheel/tiny.py", "def main(): print('from pip')", 0o644)
	for name, content := range map[string]string{
		"METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n", "RECORD": "", "entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
		"WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	} {
		l.WriteFile("wheel/tiny-1.dist-info/"+name, content, 0o644)
	}
	l.WriteFile("package/package.json", `{"name": "small", "version": "1.0.0"}`, 0o644)
	l.WriteFile("package/index.js", `exports.word = "from npm"`, 0o644)
	l.WriteFile("w/pip.py", "raise SystemExit('left by a cell')", 0o644)
	l.Shell("mkdir www; tar -czf www/small.tgz package; cd wheel; python3 -m zipfile -c ../www/tiny-1-py3-none-any.whl *").Exits(0)

	s := l.serveInWorld("WORKSPACE=w", "SETUP=echo >>runs; python3 -m pip install --no-index http://one.test/tiny-1-py3-none-any.whl && "+
		"npm install --no-audit http://two.test/small.tgz")
	s.python("import tiny; tiny.main()").shows("from pip")
	s.sh("tiny; ls /sys/class/net").shows("from pip", "lo")
	s.run("node", "require('small').word").shows("'from npm'")
	s.run("node", "import { word } from 'small';\nword").shows("'from npm'")
	s.python("import tiny; open(tiny.__file__, 'w')").exits(1).says("Read-only")
	kerntest.Equal(t, "the files", s.tool("list_files", nil).text(), "pip.py (34 bytes)\nruns (1 bytes)")
	s.finish()

	s = l.serveInWorld("WORKSPACE=w", "SETUP=echo >>runs; echo no such package; exit 3")
	s.python("1").fails("setup command failed", "no such package")
	s.python("1").fails("setup command failed")
	s.finish()
	runs, err := os.ReadFile(l.Path("w/runs"))
	kerntest.Must(t, err)
	kerntest.Equal(t, "runs of the two commands", len(runs), 2)
}
