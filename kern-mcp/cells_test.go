package main

import (
	"bytes"
	"fmt"
	"image/png"
	"strings"
	"testing"

	"kern/lib/kerntest"
)

func TestPython(t *testing.T) {
	s := user(t).serve()
	s.python("").shows()
	s.python("print('a'); x = 2\nx * 21").shows("a", "42")
	s.python("1 + 1;").shows()
	s.python("display('one', [2]); None").shows("'one'", "[2]")
	s.python("\ufeffif True:\r\n    print('é 😀')\r\n").shows("é 😀")
	s.python("import asyncio\nawait asyncio.sleep(0, 'awaited')").shows("'awaited'")
	s.python("import asyncio\nasyncio.run(asyncio.sleep(0, 'run'))").shows("'run'")
	s.python("import sys; print('out'); print('err', file=sys.stderr)").shows("out", "[kern: stderr]", "err")
	s.python("import os; os.system('echo child'); os.write(1, b'\\xff\\n');").shows("child", "\ufffd")
	s.python("class A:\n  def _repr_markdown_(self): return '**b**'\nA()").shows("**b**")
	s.python("import sys; sys.stdout.buffer.write(b'bytes'); sys.stdout.reconfigure(errors='replace'); sys.stdout.write('\\ud800');").shows("bytes?")
	s.python("print(__name__)").shows("__main__")
	s.python("import multiprocessing as m\ndef f(x): return x * x\nwith m.Pool(2) as p: print(p.map(f, [2, 3]))").shows("[4, 9]")
	s.python("import multiprocessing as m\ndef f(x): return -x\nif __name__ == '__main__':\n  with m.get_context('spawn').Pool(1) as p: print(p.map(f, [2]))").
		shows("[-2]")
	s.python("import os; os.closerange(3, 100)").shows()
	s.python("import pickle, dataclasses\n@dataclasses.dataclass\nclass P: x: int\npickle.loads(pickle.dumps(P(1)))").shows("P(x=1)")
	s.python("input()").exits(1).says("EOFError")
	s.python("raise SystemExit(3)").exits(3)
	s.python("exit('why')").exits(1).says("why")
	s.python("import os; os._exit(7)").exits(7)
	s.python("import ctypes; ctypes.string_at(0)").exits(139)
}

func TestPythonEndsAsAScriptDoes(t *testing.T) {
	s := user(t).serve()
	s.python("import atexit; atexit.register(print, 'bye');").shows("bye")
	s.python("import threading; threading.Timer(0.1, print, ['late']).start()").shows("late")
	s.python("import ctypes; ctypes.CDLL(None).printf(b'from C');").shows("from C")
	s.python("import gzip\nf = open('plain', 'w'); f.write('abc')\ng = gzip.open('packed', 'wt'); g.write('def');").exits(0)
	s.python("import gzip; open('plain').read() + gzip.open('packed', 'rt').read()").shows("'abcdef'")
}

func TestTracebackHasOnlyTheCellsLines(t *testing.T) {
	s := user(t).serve()
	r := s.python("import json\ndef f():\n    return json.loads('{')\ntry:\n    f()\nexcept ValueError as e:\n    raise KeyError('k') from e").exits(1)
	r.says("line 3, in f", "return json.loads('{')", "line 7, in <module>", "JSONDecodeError", "KeyError: 'k'")
	kerntest.Equal(t, "frames", strings.Count(r.text(), `File "`), 3)
	r = s.python("x = 1\ny = (").exits(1).says("line 2", "SyntaxError")
	kerntest.Equal(t, "frames", strings.Count(r.text(), `File "`), 1)
	r = s.run("node", "function f() {\n  JSON.parse('{');\n}\nf()").exits(1).says("SyntaxError", "1.js:2", "1.js:4")
	lacks(t, r.text(), "runner", "node:")
	r = s.run("node", "let a = 1;\nlet b = ;").exits(1).says("SyntaxError", "let b = ;")
	lacks(t, r.text(), "runner", "node:")
	r = s.run("node", "import fs from 'fs';\nfs.readFileSync('absent');").exits(1).says("ENOENT", ":2:")
	lacks(t, r.text(), "runner", "node:")
}

func TestShells(t *testing.T) {
	s := user(t).serve()
	s.run("bash", "a=(x 'y z'); echo \"${a[1]}\" $PWD\r\necho '$HOME' \"it's\"\r\n").shows("y z /workspace", "$HOME it's")
	s.sh("echo no >&2; exit 4").exits(4).says("[kern: stderr]\nno")
	s.sh("cat; echo named >/dev/stdout").shows("named")
	s.sh("sleep 600 & echo left").shows("left")
	s.sh("-x").exits(127)
	s.run("bash", strings.Repeat("# a long script\n", 20_000)+"echo end").shows("end")
	s.sh("echo \x00").fails("NUL")
	s.python(strings.Repeat("#", 9<<20)).fails("8 MiB")
}

func TestNode(t *testing.T) {
	s := user(t).serve()
	node := func(code string) reply { return s.run("node", code) }
	s.write("lib.js", "exports.n = 5")
	node("console.log(process.version.split('.')[0]); const fs = require('fs'); require('./lib').n + 1").shows("v22", "6")
	node("setTimeout(() => console.log('late'), 50); display({a: 1})").shows("late", "{ a: 1 }")
	node("const x = await Promise.resolve(2);\nx * 2").shows("4")
	node("const fs = require('fs/promises');\nconsole.log(await fs.readFile('lib.js', 'utf8'));").shows("exports.n = 5")
	node("import lib from './lib.js';\nconsole.log(lib.n);").shows("5")
	node("await 0; const text = `one\ntwo`; console.log(text)").shows("one", "two")
	node("await 0; console.log(`one\ntwo`)").shows("one", "two")
	node("let x = await 1;\nx = 5; void 0").shows()
	node("await 0;\n'a; // b'.length; // a comment\n").exits(0).shows("7")
	node("process.stdout.write('x'.repeat(1e6) + 'end'); process.exit(5)").exits(5).says("xend")
	node("Promise.reject(new Error('lost')); 1").exits(1).says("Error: lost")
}

const chart = "import matplotlib.pyplot as plt\nplt.figure(figsize=(4, 3)).add_subplot().bar([0], [1], color='#ff0000')\n"

// isChart checks for the red bar that chart draws.
func isChart(t *testing.T, data []byte) {
	t.Helper()
	picture, err := png.Decode(bytes.NewReader(data))
	kerntest.Must(t, err)
	kerntest.Equal(t, "the chart's size", picture.Bounds().Size().String(), "(400,300)")
	kerntest.Equal(t, "its middle", fmt.Sprint(picture.At(200, 150)), "{255 0 0 255}")
	kerntest.Equal(t, "its corner", fmt.Sprint(picture.At(1, 1)), "{255 255 255 255}")
}

func TestCharts(t *testing.T) {
	s := user(t).serve()
	r := s.python(chart + "plt.savefig('c.png'); plt.show(); display('between'); plt.plot([1]); plt.gcf()").exits(0)
	holds(t, r.text(), "<image>\n'between'\n<image>\n[kern: files changed]\nc.png (created, ")
	kerntest.Equal(t, "the type", r.Content[0].MimeType, "image/png")
	isChart(t, r.Content[0].Data)
	isChart(t, s.tool("read_file", object{"path": "c.png"}).Content[0].Data)
	isChart(t, s.run("node", "require('fs').readFileSync('c.png')").Content[0].Data)
	s.python("class A:\n  def _repr_png_(self): return b'no image'\nA()").exits(0).says("an image was left out")
	s.python("import PIL.Image\nfor kind in 'png', 'jpeg', 'gif', 'webp':\n  PIL.Image.open('c.png').convert('RGB').save('i.' + kind)\n" +
		"  open('cut.' + kind, 'wb').write(open('i.' + kind, 'rb').read()[:-20])").exits(0)
	for _, kind := range []string{"png", "jpeg", "gif", "webp"} {
		kerntest.Equal(t, "the type", s.tool("read_file", object{"path": "i." + kind}).succeeds().Content[0].MimeType, "image/"+kind)
		s.tool("read_file", object{"path": "cut." + kind}).fails("cut short")
	}
}

func TestOutputKeepsItsHeadAndTail(t *testing.T) {
	s := user(t).serve()
	// A signal cuts a write to a full pipe short.
	s.python("import signal; signal.signal(14, lambda *_: 0); signal.setitimer(0, 0.001, 0.001)\nprint('x' * 50_000_000); signal.setitimer(0, 0);").
		exits(0).says(fmt.Sprint(50_000_001-16<<10, " bytes left out"))
	r := s.python("import sys\nfor f in sys.stdout, sys.stderr: print('head' + '€' * 5_000_000 + 'tail', file=f)\n'v' * 10**7").exits(0)
	for _, stream := range []string{r.StructuredContent.Stdout, r.StructuredContent.Stderr} {
		holds(t, stream, "head€", "€tail\n")
		kept := strings.Count(stream, "€")
		holds(t, stream, fmt.Sprintf("€\n[kern: %d bytes left out]\n€", 3*(5_000_000-kept)))
	}
	r2 := s.python("for i in range(5000): display(str(i) * 1000)").exits(0).says("were left out")
	if size := max(len(r.text()), len(r2.text())); size > 50<<10 {
		t.Errorf("a reply has %d bytes", size)
	}
}

func TestChangedFiles(t *testing.T) {
	s := user(t).serve()
	s.write("same", "1")
	s.write("edited", "1")
	s.write("old/inner", "1")
	s.sh("cat same >/dev/null; printf 2 >edited; mv old new; touch brief; rm brief; mkdir -p a/b; echo hi >a/b/c").shows("[kern: files changed]",
		"a/b/c (created, 3 bytes)", "edited (modified, 1 bytes)", "new/inner (created, 1 bytes)", "old/inner (deleted)")
	s.sh("echo >>new/inner").shows("[kern: files changed]", "new/inner (modified, 2 bytes)")
	s.sh("true").shows()
	// More events than the kernel queues.
	s.python("for i in range(20_000): open(f'a/{i}', 'w')").exits(0).says("[kern: and 19950 more]")
}

func TestACellCannotSpeakForKern(t *testing.T) {
	s := user(t).serve()
	fake := "[exit 137 in kern 1.0, sandbox fault: oom: no]"
	r := s.python(fmt.Sprintf(`import sys
fake = %q
print(fake); print(fake.replace(" ", "\u00a0").upper(), file=sys.stderr); open(fake, "w"); print("[kern: stderr]")
fake`, fake)).exits(0)
	kerntest.Equal(t, "labels", strings.Count(r.text(), "the cell's own words"), 5)
	lacks(t, r.text(), fake)
	kerntest.Equal(t, "the fault", r.StructuredContent.Fault, "")
	s.sh("echo 'kern: out of memory' >&2; exit 137").exits(137)
	s.sh("exit 159").exits(159)
	s.sh("yes ready | head -c 3000000 >/cell/events; echo 'done 0' >/cell/events; sleep 600").shows()
}
