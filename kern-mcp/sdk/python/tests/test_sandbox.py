import asyncio
import gc
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kern_sandbox import Entry, FileChange, Mount, Sandbox, SandboxError, run_code


class Test(unittest.TestCase):
    def open(self, **options):
        sandbox = Sandbox(**{"prewarm": 0, **options})
        self.addCleanup(sandbox.close)
        return sandbox

    def folder(self):
        return Path(tempfile.mkdtemp())

    def eventually(self, condition):
        deadline = time.monotonic() + 20
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_run_code(self):
        r = run_code("import sys; print(1); print('é', file=sys.stderr); open('f', 'w').write('abc')")
        self.assertEqual((r.stdout, r.stderr, r.exit_code, r.fault, r.success), ("1\n", "é\n", 0, None, True))
        self.assertEqual([shown.text for shown in r.results], ["3"])
        self.assertEqual(r.files, [FileChange("f", 3, "created")])
        self.assertEqual(run_code("ls; exit 3", "sh").stdout, "")
        self.assertFalse(run_code("process.exit(3)", "node").success)

    def test_rich_results(self):
        r = self.open().run_code("""
import pandas as pd
class J:
    def _repr_json_(self): return {"a": [1]}
frame = pd.DataFrame({"a": [1, 2]})
display(frame, J())
frame.plot();
""")
        table, data, chart = r.results
        self.assertIn("<table", table.html)
        self.assertIsNone(table.png)
        self.assertEqual(data.json, {"a": [1]})
        self.assertEqual(chart.png[:4], b"\x89PNG")

    def test_a_fault_is_data(self):
        sandbox = self.open(memory_mb=64)
        r = sandbox.run(["sleep", "600"], timeout_s=0.2)
        self.assertEqual((r.exit_code, r.fault, r.success), (137, "timeout", False))
        self.assertIn("0.2 s", r.fault_detail)
        self.assertEqual(sandbox.run_code("[bytearray(b'x') * 2**20 for _ in range(2000)]").fault, "oom")
        self.assertEqual(run_code("sleep 600", "sh", timeout_s=0.2).fault, "timeout")

    def test_a_box_that_cannot_start_raises(self):
        for options, cause in [
            ({"image": "127.0.0.1:1/absent"}, "cannot be pulled"),
            ({"workspace": "/etc"}, "is refused"),
            ({"memory_mb": -1}, "memory_mb"),
            ({"memory_mb": "much"}, "memory_mb"),
            ({"profiles": ["vcpu:absent"]}, "start: /.*kern.toml"),
            ({"mounts": [Mount("/absent", "/data")]}, "/absent"),
            ({"mounts": [Mount("/usr", "/workspace")]}, "sandbox uses"),
            ({"user": "absent"}, "absent"),
        ]:
            with self.subTest(options), self.assertRaisesRegex(SandboxError, cause):
                Sandbox(**options)
        with self.assertRaisesRegex(TypeError, "'memory'"):
            Sandbox(memory=1)

    def test_bad_calls(self):
        sandbox = self.open()
        self.assertRaisesRegex(SandboxError, "perl", sandbox.run_code, "1", "perl")
        self.assertRaisesRegex(ValueError, "timeout_s", sandbox.run_code, "1", timeout_s=0)
        self.assertRaisesRegex(ValueError, "string", sandbox.run_code, None)
        self.assertRaisesRegex(TypeError, "AsyncSandbox", sandbox.run_code, "print()", on_stdout=asyncio.Queue().put)
        self.assertRaisesRegex(TypeError, "list of words", sandbox.run, "ls -l")
        self.assertRaisesRegex(SandboxError, "argv", sandbox.run, [])
        self.assertRaisesRegex(ValueError, "write_file", sandbox.run, ["cat"], stdin=bytes(50 << 20))
        self.assertTrue(sandbox.run_code("1").success)

    def test_run(self):
        sandbox = self.open()
        words = ["a b", "$HOME", "it's", "", "-n", "\r\n", "*"]
        self.assertEqual(sandbox.run(["printf", "%s|", *words]).stdout, "|".join(words) + "|")
        self.assertEqual(sandbox.run(["wc", "-c"], stdin=bytes(3 << 20)).stdout.strip(), str(3 << 20))
        self.assertEqual(sandbox.run(["true"], stdin=bytes(3 << 20)).exit_code, 0)
        self.assertEqual(sandbox.run(["absent"]).exit_code, 127)

    def test_options(self):
        data, out = self.folder() / 'a:b,"c', self.folder()
        data.mkdir()
        (data / "in").write_text("mounted")
        os.environ["KERN_MCP_TMPFS_MB"] = "3"
        self.addCleanup(os.environ.pop, "KERN_MCP_TMPFS_MB")
        env = {"ONE": " a=#b ", "TWO": "x\ny"}
        mounts = [Mount(data, "/data"), Mount(out, "/out", writable=True)]
        sandbox = self.open(mounts=mounts, env=env, cpus=1, user="1000", max_output_bytes=100, image=None)
        r = sandbox.run_code("""
import os, shutil
shutil.copy("/data/in", "/out/copy")
os.environ["ONE"], os.environ["TWO"], os.getuid(), os.access("/data", os.W_OK), shutil.disk_usage("/tmp").total >> 20
""")
        self.assertEqual(r.results[0].text, repr((*env.values(), 1000, False, 3)))
        self.assertEqual((out / "copy").read_text(), "mounted")
        with sandbox.kernel() as kernel:
            kernel.run_code("1")
            listed = subprocess.check_output(["sh", "-c", "cat /proc/[0-9]*/cmdline 2>/dev/null; true"])
        self.assertIn(b"--status-fd", listed)
        self.assertNotIn(b"TWO=", listed)
        r = sandbox.run_code("print('a' * 500 + 'z' * 499)")
        self.assertEqual((r.stdout, r.truncated), ("a" * 50 + "\n[kern: 900 bytes left out]\n" + "z" * 49 + "\n", True))
        self.assertEqual(sandbox.run(["nproc"]).stdout, "1\n")

    def test_a_writable_mount_cannot_hold_what_the_next_box_gets(self):
        project = self.folder()
        (project / "inner").mkdir()
        writable = Mount(project, "/src", writable=True)
        for options in [
            {"mounts": [writable], "workspace": project / "inner"},
            {"mounts": [Mount(project / "inner", "/inner"), writable]},
            {"mounts": [Mount(tempfile.gettempdir(), "/scratch", writable=True)], "workspace": Path.home() / "apart"},
        ]:
            with self.subTest(options), self.assertRaisesRegex(SandboxError, "boxes could replace"):
                Sandbox(**options)
        self.open(mounts=[Mount(project, "/src")], workspace=project / "inner")
        self.open(mounts=[writable, Mount(project, "/again")])

    def test_a_box_started_ahead_has_the_mounts_of_now(self):
        host = self.folder()
        (host / "config").write_text("old")
        (host / "data").mkdir()
        (host / "data/f").write_text("mounted")
        sandbox = self.open(prewarm=1, mounts=[Mount(host / "config", "/config"), Mount(host / "data", "/workspace/data")])
        both, kernel = "print(open('/config').read(), open('data/f').read())", sandbox.kernel()
        self.assertEqual(kernel.run_code(both).stdout, "old mounted\n")
        time.sleep(0.5)
        (host / "draft").write_text("new")
        (host / "draft").rename(host / "config")
        self.assertEqual(sandbox.run_code(both).stdout, "new mounted\n")
        self.assertEqual(kernel.run_code("1").notes, [])
        time.sleep(0.5)
        sandbox.snapshot(host / "snapshot.tar")
        sandbox.restore(host / "snapshot.tar")
        self.assertEqual(sandbox.run_code(both).stdout, "new mounted\n")
        r = kernel.run_code(both)
        self.assertEqual(r.stdout, "new mounted\n")
        self.assertIn("variables were lost", r.notes[0])

    def test_long_output(self):
        sandbox = self.open()

        def both(n):
            r = sandbox.run_code(f"import os; print('{n}€\\n' * 200_000, end=''); os.write(2, b'\\xff' + bytes(40_000));")
            return r.stdout == f"{n}€\n" * 200_000 and r.stderr == "\ufffd" + "\0" * 40_000

        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(both, range(4))), [True] * 4)

    def test_a_snapshot_does_not_fill_the_disk_with_holes(self):
        sandbox, archive = self.open(workspace_max_mb=10), self.folder() / "snapshot.tar"
        sandbox.run_code("truncate -s 8M 1; head -c 8M /dev/zero >full", "sh")
        sandbox.snapshot(archive)
        whole = archive.stat().st_size
        sandbox.run_code("truncate -s 8M 2 3 4", "sh")
        self.assertRaisesRegex(SandboxError, "sparse", sandbox.snapshot, archive)
        self.assertEqual([path.stat().st_size for path in archive.parent.iterdir()], [whole])

    def test_closing_waits_for_a_restore(self):
        kept, archive = self.folder(), self.folder() / "snapshot.tar"
        for number in range(3000):
            (kept / str(number)).touch()
        sandbox, names = self.open(workspace=kept), set(os.listdir(kept))
        sandbox.snapshot(archive)
        with ThreadPoolExecutor(1) as pool:
            restoring = pool.submit(sandbox.restore, archive)
            self.eventually(lambda: restoring.done() or set(os.listdir(kept)) != names)
            sandbox.close()
        self.assertTrue(set(os.listdir(kept)) == names)

    def test_setup(self):
        r = run_code("mine", "sh", setup="mkdir /deps/bin; echo echo installed >/deps/bin/mine; chmod +x /deps/bin/mine")
        self.assertEqual(r.stdout, "installed\n")

    def test_files(self):
        sandbox = self.open()
        data = os.urandom(5 << 20)
        sandbox.write_file("a/b.bin", data)
        sandbox.run_code("cp a/b.bin copy; ln -s /etc/passwd link; mkfifo fifo", "sh")
        self.assertEqual(sandbox.read_file(Path("copy")), data)
        self.assertEqual(sandbox.list_files("a"), [Entry("a/b.bin", len(data), "file")])
        self.assertRaises(FileNotFoundError, sandbox.read_file, "absent")
        self.assertRaisesRegex(SandboxError, "limit", sandbox.read_file, "copy", max_bytes=10)
        for path in ["../x", "link", "fifo"]:
            self.assertRaises(SandboxError, sandbox.read_file, path)
            self.assertRaises(SandboxError, sandbox.write_file, path, "")

    def test_snapshots(self):
        first, second, archive = self.open(), self.open(), self.folder() / "snapshot.tar"
        first.run_code("mkdir -p d/empty; echo one >d/f; ln -s d/f link; echo echo ran >tool; chmod 755 tool; chmod 555 d", "sh")
        listing = first.list_files()
        first.snapshot(archive)
        first.run_code("echo two >d/f; rm tool; touch extra", "sh")
        for sandbox in first, second:
            sandbox.restore(archive)
            self.assertEqual(sandbox.list_files(), listing)
            r = sandbox.run_code("cat link; ./tool", "sh")
            self.assertEqual((r.stdout, r.files), ("one\nran\n", []))
        archive.write_bytes(archive.read_bytes()[:2048])
        self.assertRaisesRegex(SandboxError, "cut short", first.restore, archive)
        self.assertRaisesRegex(SandboxError, "inside the workspace", first.snapshot, first.workspace / "s.tar")
        self.assertEqual(first.list_files(), listing)

    def test_output_comes_while_the_cell_runs(self):
        sandbox, errors = self.open(), []
        code = "echo waiting; until [ -e answer ]; do sleep 0.01; done; cat answer >&2"
        r = sandbox.run_code(code, "sh", on_stdout=lambda text: sandbox.write_file("answer", text), on_stderr=errors.append)
        self.assertEqual((r.stdout, errors), ("waiting\n", ["waiting\n"]))

    def test_a_slow_callback_gets_everything_and_holds_the_cell_back(self):
        sandbox, pieces = self.open(max_output_bytes=10), []

        def take(text):
            if not pieces:
                time.sleep(0.5)
                self.assertEqual(sandbox.list_files(), [])
            pieces.append(text)

        sandbox.run_code("print('€' * 3_000_000); open('done', 'w')", on_stdout=take)
        self.assertTrue("".join(pieces) == "€" * 3_000_000 + "\n")

    def test_an_exception_ends_the_cell(self):
        sandbox = self.open()
        lock = "import fcntl; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)\n"
        with self.assertRaises(KeyboardInterrupt):
            sandbox.run_code(lock + "while True: print()", on_stdout=lambda _: signal.raise_signal(signal.SIGINT))
        self.assertTrue(sandbox.run_code(lock, timeout_s=20).success)

    def test_calls_run_side_by_side(self):
        sandbox = self.open()
        meet = "touch {0}; until [ $(ls | wc -l) = 8 ]; do sleep 0.01; done; echo {0}"
        with ThreadPoolExecutor(8) as pool:
            outputs = list(pool.map(lambda n: sandbox.run_code(meet.format(n), "sh").stdout, range(8)))
        self.assertEqual(outputs, [f"{n}\n" for n in range(8)])

    def test_kernels(self):
        sandbox = self.open()
        with sandbox.kernel() as kernel, sandbox.kernel() as other:
            kernel.run_code("x = 41")
            self.assertEqual(kernel.run_code("while True: pass", timeout_s=0.2).fault, "timeout")
            self.assertEqual(kernel.run_code("x + 1").results[0].text, "42")
            self.assertIn("NameError", other.run_code("x").stderr)
            self.assertIn("variables are lost", kernel.run_code("import os; os._exit(1)").notes[0])
        self.assertRaisesRegex(SandboxError, "closed", kernel.run_code, "1")

    def test_closing(self):
        sandbox, kept = self.open(), self.folder()
        with self.assertRaisesRegex(SandboxError, "closed"):
            sandbox.run_code("echo; sleep 600", "sh", on_stdout=lambda _: sandbox.close())
        self.assertFalse(sandbox.workspace.exists())
        self.assertRaisesRegex(SandboxError, "closed", sandbox.write_file, "f", "")

        run_code("touch f", "sh", workspace=kept)
        self.assertTrue((kept / "f").exists())

        workspace = Sandbox().workspace
        gc.collect()
        self.assertFalse(workspace.exists())

    def test_the_end_of_the_program_closes_it(self):
        for end in "", "os.kill(os.getpid(), 9)":
            code = f"import os, kern_sandbox; s = kern_sandbox.Sandbox(); print(s.workspace, flush=True); {end}"
            workspace = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True).stdout.strip()
            self.assertIn("workspace", workspace)
            self.eventually(lambda: not os.path.exists(workspace))  # noqa: B023

    def test_a_killed_server_raises(self):
        sandbox = self.open()
        with self.assertRaisesRegex(SandboxError, "has ended"):
            sandbox.run_code("echo; sleep 600", "sh", on_stdout=lambda _: sandbox._session.connection._process.kill())

    def test_a_child_of_fork_leaves_it_alone(self):
        sandbox = self.open()
        if (pid := os.fork()) == 0:
            try:
                sandbox.run_code("1")
            except SandboxError:
                sandbox.close()
                os._exit(0)
            os._exit(1)
        self.assertEqual(os.waitpid(pid, 0)[1], 0)
        self.assertTrue(sandbox.run_code("1").success)


unittest.main()
