package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"kern/lib/kerntest"
)

func TestABoxHasOnlyTheWorkspace(t *testing.T) {
	l := user(t)
	l.Env = append(l.Env, "API_KEY=hunter2", "KERN_SECCOMP=off")
	secret := l.WriteFile("secret", "", 0o644)
	s, other := l.serve(), l.serve()
	s.sh(`ls /sys/class/net; grep -E '^(Cap(Eff|Bnd)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f 2; pwd`).
		shows("lo", "0000000000000000", "0000000000000000", "1", "2", "/workspace")
	s.sh("touch /usr/x").exits(1).says("Read-only")
	s.sh("ls " + secret).exits(1).says("No such file")
	lacks(t, s.sh("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; true").says("PATH=").text(), "hunter2", "KERN_MCP", "PROXY", l.Home)

	s.python("x = 1; open('kept', 'w'); open('/tmp/gone', 'w'); open('/dev/shm/gone', 'w'); import os; os.system('sleep 600 &');").exits(0)
	s.python("import os; 'x' in dir(), os.listdir(), os.listdir('/tmp'), os.listdir('/dev/shm'), os.system('pidof sleep') == 0").
		shows("(False, ['kept'], [], [], False)")
	other.sh("ls -A").shows()
}

func TestFaults(t *testing.T) {
	l := user(t)
	s := l.serve("TIMEOUT=1.5")
	s.python("print('so far')\nimport signal; signal.signal(15, signal.SIG_IGN)\nwhile True: pass").faults(137, "timeout").says("so far", "1.5 s")
	s.sh("yes").faults(137, "timeout")
	s.sh("echo fine").shows("fine")

	s = l.serve("MEMORY_MB=100")
	s.python("x = [bytearray(b'x') * 2**20 for _ in range(2000)]").faults(137, "oom").says("100 MiB")
	s.run("node", "const all = []; for (let i = 0; i < 2000; i++) all.push(Buffer.alloc(1 << 20, 1))").faults(137, "oom")
	s.python("import ctypes; ctypes.CDLL(None).mount(b'none', b'/tmp', b'tmpfs', 0, None)").faults(159, "escape_blocked")
	s.run("bash", "mount -t tmpfs none /tmp").faults(159, "escape_blocked")
	s.python("import os; os.kill(os.getpid(), 9)").faults(137, "killed")
	s.python("1").shows("1")
}

func TestBoxesKilledFromOutside(t *testing.T) {
	s := user(t).serve("WORKSPACE=w")
	killBoxes := func() {
		boxes := kerntest.Children(s.cmd.Process.Pid)
		for _, pid := range boxes {
			syscall.Kill(pid, syscall.SIGKILL)
		}
		kerntest.AwaitEnd(t, boxes...)
	}
	s.send(cell(1, "open('started', 'w'); import time; time.sleep(600)"))
	s.awaitFile("w/started")
	killBoxes()
	s.replyOf(s.receive()).faults(137, "killed")
	s.awaitWarmBox()
	killBoxes()
	s.python("1").shows("1")
}

func TestWorkspaceCap(t *testing.T) {
	l := user(t)
	l.Shell("mkdir w; cd w; head -c 80M /dev/zero >large; for d in {1..50}; do mkdir $d; (cd $d; touch {1..1000}); done").Exits(0)
	s := l.serve("WORKSPACE=w", "WORKSPACE_MAX_MB=50")
	s.sh("head -c 40000000 /dev/zero >fits; rm fits").shows()
	for name, code := range map[string]string{
		"many files":      "for i in range(1000): open(f'new/{i}', 'wb').write(bytes(2**20))",
		"one long write":  "f = open('new/f', 'wb', 0); time.sleep(0.3); f.write(bytes(900 * 2**20)); time.sleep(30)",
		"a nameless file": "f = open('new/f', 'wb', 0); os.unlink('new/f'); f.write(bytes(60 * 2**20)); time.sleep(30)",
		"a mapped file":   "f = open('new/f', 'w+b'); f.truncate(10**8); m = mmap.mmap(f.fileno(), 0); time.sleep(0.3); m[:] = bytes(10**8); time.sleep(30)",
		"hard links":      "open('new/f', 'w'); [os.link('new/f', f'new/{i}') for i in range(15_000)]",
		"a closed folder": "f = open('new/f', 'wb', 0); os.chmod('new', 0); f.write(bytes(60 * 2**20)); f.close(); time.sleep(30)",
	} {
		t.Log(name)
		s.python("import mmap, os, time; os.mkdir('new')\n"+code).faults(137, "workspace_full")
		// scripts/bench has the overshoot, which depends on the load.
		if used, _ := strconv.Atoi(strings.Fields(l.Shell("du -sm w/new").Stdout)[0]); used > 500 {
			t.Errorf("%s took %d MiB", name, used)
		}
		s.sh("rm -r new").exits(0) // a cell may clear up
	}
	s.python("import os; os.posix_fallocate(os.open('f', os.O_CREAT | os.O_WRONLY), 0, 2**30)").exits(1).says("File too large")
	s.tool("write_file", object{"path": "f", "content": strings.Repeat("x", 51<<20)}).fails("cap of 50 MiB")
	l.serve("WORKSPACE_MAX_MB=0").sh("head -c 100000000 /dev/zero >f; ulimit -f").exits(0).says("unlimited")
}

func TestAClosedFolderBreaksNothing(t *testing.T) {
	s := user(t).serve()
	s.sh("mkdir -p a/b; echo hi >a/b/f; chmod 0 a/b a .").exits(0).says("a/b/f (created")
	s.python("print(open('a/b/f').read(), end='')").shows("hi")
	s.python("import os; os.chmod('a', 0); os.chmod('.', 0)").shows()
	s.tool("list_files", nil).says("a/b/f")
	s.write("a/g", "")
}

func TestAWorkspaceThatTheHostHasMoved(t *testing.T) {
	s := user(t).serve("WORKSPACE=w")
	s.sh("echo one >f").exits(0)
	s.Shell("mv w old; mkdir w").Exits(0)
	s.sh("echo two >f").fails("moved or removed")
	s.tool("write_file", object{"path": "f", "content": "two"}).fails("moved or removed")
	s.Shell("rmdir w; mv old w").Exits(0)
	s.sh("cat f").shows("one")
}

func TestFileTools(t *testing.T) {
	s := user(t).serve()
	read := func(path string) reply { return s.tool("read_file", object{"path": path}) }
	s.write("deep/er/é.txt", "\ufeffa\r\nb")
	kerntest.Equal(t, "the text", read("/workspace/deep/er/é.txt").succeeds().text(), "\ufeffa\r\nb")
	s.sh(`echo old >tool; chmod 755 tool; printf '\377' >binary; head -c 300000 /dev/zero | tr '\0' x >long; ln -s tool link; touch 'a
b'`).exits(0)
	s.write("tool", "echo new")
	s.sh("./tool").shows("new")
	kerntest.Equal(t, "through a link", read("link").text(), "echo new")
	read("binary").fails("neither UTF-8")
	read("long").fails("300000 bytes")
	read("deep").fails("folder")
	lacks(t, read("absent").fails("absent: no such file").text(), s.Home)
	s.tool("write_file", object{"path": "deep", "content": ""}).fails("folder")
	kerntest.Equal(t, "the list", s.tool("list_files", nil).text(),
		"a\\nb (0 bytes)\nbinary (1 bytes)\ndeep/\ndeep/er/\ndeep/er/é.txt (7 bytes)\nlink (link)\nlong (300000 bytes)\ntool (8 bytes)")
	kerntest.Equal(t, "a folder's list", s.tool("list_files", object{"path": "deep/er"}).text(), "deep/er/é.txt (7 bytes)")
	s.python("for i in range(1500): open(f'deep/{i}', 'w')").exits(0)
	s.tool("list_files", nil).says("tool", "there are more")
}

func TestFileToolsStayInTheWorkspace(t *testing.T) {
	l := user(t)
	secret := l.WriteFile("outside/secret", "hunter2", 0o644)
	s := l.serve("WORKSPACE=w")
	s.sh(fmt.Sprintf("ln -s %s absolute; ln -s ../outside/secret relative; ln -s ../outside folder; ln -s loop loop; mkfifo fifo", secret)).exits(0)
	for _, path := range []string{"../outside/secret", secret, "/workspace/../outside/secret", "a/../../outside/secret",
		"absolute", "relative", "folder/secret", "folder/new/file", "loop", "fifo", "nul\x00", ""} {
		lacks(t, s.tool("read_file", object{"path": path}).fails().text(), "hunter2")
		s.tool("write_file", object{"path": path, "content": "changed"}).fails()
	}
	for _, path := range []string{"..", "folder", "fifo"} {
		s.tool("list_files", object{"path": path}).fails()
	}
	lacks(t, s.tool("list_files", nil).text(), "secret")

	// A kernel's thread goes on between calls.
	s = l.serve("WORKSPACE=w", "KERNEL=1")
	s.python(`import ctypes, os, threading
os.mkdir('d'); open('d/secret', 'w').write('inside')
def swap():
    while True: ctypes.CDLL(None).renameat2(-100, b'd', -100, b'folder', 2)
threading.Thread(target=swap).start()`).exits(0)
	outcomes := map[bool]int{}
	for outcomes[true] < 50 || outcomes[false] < 50 {
		r := s.tool("read_file", object{"path": "d/secret"})
		outcomes[r.IsError]++
		lacks(t, r.text()+s.tool("list_files", nil).text(), "hunter2", "secret (7 bytes)")
		s.tool("write_file", object{"path": "d/secret", "content": "inside"})
	}
	content, err := os.ReadFile(secret)
	kerntest.Must(t, err)
	kerntest.Equal(t, "the file outside", string(content), "hunter2")
	l.Shell("ls -A outside").Prints("secret")
}
