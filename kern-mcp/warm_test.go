package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"kern/lib/kerntest"
)

// age prints whether the interpreter is older than the request, whose time follows.
const age = "import os, sys; print(int(open('/proc/self/stat').read().split()[21]) / 100 < "

func (s *server) awaitWarmBox() {
	s.t.Helper()
	kerntest.Eventually(s.t, "an interpreter waits", func() bool {
		return slices.ContainsFunc(kerntest.Descendants(s.cmd.Process.Pid), func(pid int) bool {
			name, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/comm"))
			return string(name) == "python3\n"
		})
	})
}

// withLibraries runs a cell that imports one of them, in a box that has imported them all. Since imports
// pause for cells, that box was already waiting during the last run of before.
func (s *server) withLibraries(code string, before func()) (r reply) {
	s.t.Helper()
	kerntest.Eventually(s.t, "a box has imported the libraries", func() bool {
		time.Sleep(time.Second)
		before()
		r = s.python("import sys; assert 'pandas' in sys.modules\n" + code)
		return !strings.Contains(r.text(), "AssertionError")
	})
	return r
}

func TestThePoolFillsFromTheStart(t *testing.T) {
	l := user(t)
	for setting, want := range map[string]string{"PREWARM=1": "True", "PREWARM=0": "False"} {
		s := l.serve(setting)
		for range 2 {
			if want == "True" {
				s.awaitWarmBox()
			}
			now := strings.Fields(l.Shell("sleep 0.2; cat /proc/uptime").Stdout)[0]
			s.python(age + now + " - 0.05, hasattr(sys, 'used'), 'numpy' in sys.modules); sys.used = 1").shows(want + " False False")
		}
	}
}

func TestWarmAndColdBoxesAgree(t *testing.T) {
	l := user(t)
	warm, cold := l.serve("MEMORY_MB=100", "TIMEOUT=2", "WORKSPACE_MAX_MB=1"), l.serve("MEMORY_MB=100", "TIMEOUT=2", "WORKSPACE_MAX_MB=1", "PREWARM=0")
	for _, c := range []struct{ language, code, has string }{
		{"python", "import sys; print('out'); print('err', file=sys.stderr); display(1); 2", "err\n1\n2"},
		{"python", "1 / 0", "ZeroDivisionError"},
		{"python", "def", "SyntaxError"},
		{"python", "exit(9)", "exit 9"},
		{"python", "print('x' * 10**6)", "left out"},
		{"python", "import os, sys; print(sorted(os.environ.items()), sys.path, sys.argv, dir(), os.listdir('/proc/self/fd'), os.getpid() > 0)", "HOME"},
		{"python", "open('json.py', 'w').write('mine = 1');", "created"},
		{"python", "import json; json.mine", "1\n"},
		{"python", "import time; time.sleep(60)", "timeout"},
		{"python", "x = [bytearray(b'x') * 2**20 for _ in range(2000)]", "oom"},
		{"python", "import os; os.unshare(os.CLONE_NEWUSER)", "escape_blocked"},
		{"python", "import os; os.kill(os.getpid(), 9)", "killed"},
		{"python", "import tempfile, time; f = tempfile.TemporaryFile(dir='.'); f.write(bytes(2 * 2**20)); time.sleep(60)", "workspace_full"},
		{"sh", "echo first", "first"},
		{"bash", "echo second; env; exit 2", "exit 2"},
		{"node", "1", "1\n"},
		{"node", "console.log(2); throw new Error('three')", "three"},
	} {
		warm.awaitWarmBox()
		got, want := warm.run(c.language, c.code).says(c.has), cold.run(c.language, c.code)
		kerntest.Equal(t, c.code, encode(got), encode(want))
	}
}

func TestImportsAheadChangeNothing(t *testing.T) {
	l := user(t)
	warm, cold := l.serve(), l.serve("PREWARM=0")
	code := chart + `import os, numpy as np, pandas as pd
print(plt.get_fignums(), plt.gca().get_title(), sorted(os.environ.items()), sys.path, os.getcwd(), os.listdir('/tmp'), dir(), plt.rcParams)
display(pd.DataFrame({'a': [1, 2]}))
np.array([1]) / 0
pd.Series([1])['absent']`
	got := warm.withLibraries(code, func() {}).exits(1).says("RuntimeWarning", "KeyError", "<image>")
	kerntest.Equal(t, "the reply", encode(got), encode(cold.python("import sys\n"+code)))

	const draw = "import numpy, random; print(numpy.random.rand()); print(random.random())"
	first := strings.Fields(warm.withLibraries(draw, func() {}).text())
	second := strings.Fields(warm.withLibraries(draw, func() { // none of these may get that box
		warm.python("import sys; 'numpy' in sys.modules").shows("False")
		warm.python("import os; os.environ['MPLBACKEND'] = 'svg'\nimport matplotlib; matplotlib.get_backend()").shows("'svg'")
		warm.write("matplotlibrc", "lines.linewidth: 7")
		warm.python("import matplotlib; float(matplotlib.rcParams['lines.linewidth'])").shows("7.0")
		warm.sh("rm matplotlibrc; echo 'mine = 1' >pandas.py").exits(0)
		warm.python("import pandas; pandas.mine").shows("1")
		warm.sh("rm pandas.py").exits(0)
		warm.python("import numpy; open('pandas.py', 'w').write('mine = 2'); from pandas import mine; mine").exits(0).says("2\n")
		warm.python("import numpy; open('csv.py', 'w').write('mine = 3'); import csv; csv.mine").exits(0).says("3\n")
		warm.sh("rm pandas.py csv.py").exits(0)
	}).text())
	if first[0] == second[0] || first[1] == second[1] {
		t.Errorf("two boxes drew %v and %v", first, second)
	}
}

func TestKernel(t *testing.T) {
	l := user(t)
	description := func(s *server) string { return string(s.call("tools/list", nil).Result) }
	s, fresh := l.serve("KERNEL=1", "TIMEOUT=2", "MEMORY_MB=100", "WORKSPACE=w"), l.serve()
	holds(t, description(s), "persistent interpreter")
	lacks(t, description(s), "fresh box")
	holds(t, description(fresh), "fresh box")
	lacks(t, description(fresh), "persistent")

	s.python("x = 1\ndef f():\n    return 1 / 0").shows()
	s.python("f()").exits(1).says("return 1 / 0")
	s.python("exit(2)").exits(2)
	s.sh("echo 'y = 5' >late.py").exits(0)
	s.python("import late; x + late.y").shows("6")
	s.python("x = 2\nwhile True: pass").faults(130, "timeout").says("variables are kept")
	s.send(cell(1, "import time; x = 3; open('started', 'w'); time.sleep(600)"))
	s.awaitFile("w/started")
	s.send(object{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": object{"requestId": 1}})
	s.python("x").shows("3")

	s.python("import signal; signal.signal(2, signal.SIG_IGN); time.sleep(600)").faults(137, "timeout").says("variables are lost")
	s.python("x").exits(1).says("NameError")
	s.python("x = [bytearray(b'x') * 2**20 for _ in range(2000)]").faults(137, "oom").says("variables are lost")
	s.python("'again'").shows("'again'")
}

func TestAFullWorkspaceStopsAnIdleKernelButKeepsItsVariables(t *testing.T) {
	l := user(t)
	s := l.serve("KERNEL=1", "WORKSPACE=w", "WORKSPACE_MAX_MB=2")
	s.python(`import os, threading, time
def fill():
    while not os.path.exists('go'): time.sleep(0.01)
    open('f', 'wb').write(bytes(3 * 2**20))
x = 1; threading.Thread(target=fill).start()`).shows()
	l.WriteFile("w/go", "", 0o644)
	kerntest.Eventually(t, "the interpreter is stopped", func() bool {
		return slices.ContainsFunc(kerntest.Descendants(s.cmd.Process.Pid), func(pid int) bool {
			stat, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat"))
			return strings.Contains(string(stat), "(python3) T")
		})
	})
	s.python("os.remove('f'); x").exits(0).says("1\n")
}

func TestKernelShowsEachChartOnce(t *testing.T) {
	s := user(t).serve("KERNEL=1")
	isChart(t, s.python(chart + "None").shows("<image>").Content[0].Data)
	s.python("1").shows("1")
}

func TestAKernelOutlastsItsCellsSources(t *testing.T) {
	s := user(t).serve("KERNEL=1")
	s.python("x = 0; open('/cell/most-of-the-room', 'wb').write(bytes(55 << 20));").shows()
	for range 4 {
		s.python("x += 1 #" + strings.Repeat("-", 3<<20)).shows()
	}
	s.python("x").shows("4")
}

func TestAnInterruptDuringADisplayKeepsTheVariables(t *testing.T) {
	s := user(t).serve("KERNEL=1", "TIMEOUT=0.3")
	s.python("class Large:\n  data = bytes(20 << 20)\n  def _repr_png_(self): return self.data").shows()
	for range 5 {
		s.python("while True: display(Large())").faults(130, "timeout").says("variables are kept")
	}
}

func TestALossIsToldEvenAfterACancelledCall(t *testing.T) {
	s := user(t).serve("KERNEL=1", "WORKSPACE=w")
	for id, name := range []string{"killed", "interrupted"} {
		s.send(cell(id, fmt.Sprintf("import os, signal, time\nif %d == 0: signal.signal(2, lambda *_: os._exit(1))\nopen(%q, 'w'); time.sleep(600)", id, name)))
		s.awaitFile("w/" + name)
		s.send(object{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": object{"requestId": id}})
	}
	s.python("1").exits(0).says("variables were lost")
	s.python("1").shows("1")
}
