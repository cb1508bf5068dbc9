import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { runCode, Sandbox, SandboxError } from "kern-sandbox";

async function open(t, options) {
  const sandbox = await Sandbox.open({ prewarm: 0, ...options });
  t.after(() => sandbox.close());
  return sandbox;
}

const folder = () => fs.mkdtempSync(join(tmpdir(), "test-"));
const sh = { language: "sh" };

test("runCode", async () => {
  const r = await runCode("import sys; print(1); print('é', file=sys.stderr); open('f', 'w').write('abc')");
  assert.deepEqual([r.stdout, r.stderr, r.exitCode, r.fault, r.success], ["1\n", "é\n", 0, null, true]);
  assert.deepEqual(r.results.map((shown) => shown.text), ["3"]);
  assert.deepEqual(r.files, [{ path: "f", size: 3, change: "created" }]);
  assert.equal((await runCode("process.exit(3)", { language: "node" })).exitCode, 3);
});

test("rich results", async () => {
  const code = "import pandas as pd\nclass J:\n  def _repr_json_(self): return [1]\nd = pd.DataFrame({'a': [1]}); display(d, J()); d.plot();";
  const [table, data, chart] = (await runCode(code)).results;
  assert.match(table.html, /<table/);
  assert.deepEqual(data.json, [1]);
  assert.equal(chart.png.toString("latin1", 1, 4), "PNG");
});

test("a fault is data", async (t) => {
  const sandbox = await open(t, { memoryMb: 64 });
  const r = await sandbox.run(["sleep", "600"], { timeoutS: 0.2 });
  assert.deepEqual([r.exitCode, r.fault, r.success], [137, "timeout", false]);
  assert.equal((await sandbox.runCode("[bytearray(b'x') * 2**20 for _ in range(2000)]")).fault, "oom");
  assert.equal((await runCode("sleep 600", { ...sh, timeoutS: 0.2 })).fault, "timeout");
});

test("a box that cannot start, and bad calls, reject", async (t) => {
  await assert.rejects(Sandbox.open({ image: "127.0.0.1:1/absent" }), SandboxError);
  await assert.rejects(Sandbox.open({ workspace: "/etc" }), /is refused/);
  await assert.rejects(Sandbox.open({ memory_mb: 100 }), /no option memory_mb/);
  await assert.rejects(Sandbox.open({ memoryMb: NaN }), /finite/);
  await assert.rejects(Sandbox.open({ env: new Map([["A", "1"]]) }), /env is a Map/);
  assert.throws(() => new Sandbox({}), /Sandbox.open/);
  const sandbox = await open(t);
  await assert.rejects(sandbox.runCode("1", { timeout: 1 }), /no option timeout/);
  await assert.rejects(sandbox.runCode("1", { timeoutS: -1 }), TypeError);
  await assert.rejects(sandbox.runCode("1", "bash"), /an object/);
  await assert.rejects(sandbox.runCode(), /string/);
  await assert.rejects(sandbox.run("ls -l"), /array/);
});

test("options, arguments and stdin", async (t) => {
  const source = folder();
  fs.writeFileSync(join(source, "in"), "mounted\n");
  const sandbox = await open(t, { mounts: [{ source, target: "/data" }], env: { camelCase: "kept" }, maxOutputBytes: 100, user: undefined });
  const r = await sandbox.run(["sh", "-c", 'cat /data/in -; echo $camelCase "$0"; touch /data/f', "a  $b"], { stdin: "piped\n" });
  assert.equal(r.stdout, "mounted\npiped\nkept a  $b\n");
  assert.match(r.stderr, /Read-only/);
  assert.equal((await sandbox.run(["seq", "1000"])).truncated, true);
});

test("long output", async (t) => {
  const sandbox = await open(t);
  const both = async (n) => {
    const r = await sandbox.runCode(`import os; print('${n}€\\n' * 200_000, end=''); os.write(2, b'\\xff' + bytes(40_000));`);
    return r.stdout === `${n}€\n`.repeat(200_000) && r.stderr === `\ufffd${"\0".repeat(40_000)}`;
  };
  assert.deepEqual(await Promise.all([0, 1, 2].map(both)), [true, true, true]);
});

test("files and snapshots", async (t) => {
  const sandbox = await open(t);
  const [data, archive] = [randomBytes(5 << 20), join(folder(), "snapshot.tar")];
  await sandbox.writeFile("a/b.bin", data);
  await sandbox.snapshot(archive);
  await sandbox.runCode("mv a/b.bin moved; ln -s /etc/passwd link", sh);
  assert.ok(data.equals(await sandbox.readFile("moved")));
  await assert.rejects(sandbox.readFile("moved", { maxBytes: 10 }), /limit/);
  await assert.rejects(sandbox.readFile("a/b.bin"), { code: "ENOENT" });
  await assert.rejects(sandbox.readFile("link"), SandboxError);
  await sandbox.restore(archive);
  assert.deepEqual(await sandbox.listFiles(), [
    { path: "a", size: 0, kind: "folder" },
    { path: "a/b.bin", size: data.length, kind: "file" },
  ]);
});

test("a slow callback gets everything, and holds the cell back", async (t) => {
  const sandbox = await open(t);
  const pieces = [];
  const onStderr = async (text) => {
    if (pieces.length === 0) {
      await setTimeout(500);
      assert.deepEqual(await sandbox.listFiles(), []);
    }
    pieces.push(text);
  };
  const r = await sandbox.runCode("import sys; print('out'); sys.stderr.write('€' * 2_000_000); open('done', 'w')", { onStderr });
  assert.ok(pieces.join("") === "€".repeat(2_000_000) && r.stderr === pieces.join(""));
});

test("aborting, or a callback that throws, ends the cell", async (t) => {
  const sandbox = await open(t);
  const controller = new AbortController();
  const lock = "import fcntl; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)\n";
  const hold = (options) => sandbox.runCode(`${lock}while True: print()`, { timeoutS: 600, ...options });
  await assert.rejects(hold({ signal: controller.signal, onStdout: () => controller.abort() }), { name: "AbortError" });
  await assert.rejects(hold({ signal: controller.signal }), { name: "AbortError" });
  await assert.rejects(runCode("1", { setup: "sleep 600", signal: AbortSignal.timeout(200) }), { name: "TimeoutError" });
  await assert.rejects(hold({ onStdout: () => assert.fail("enough") }), /enough/);
  assert.ok((await sandbox.runCode(lock, { timeoutS: 20 })).success);
});

test("calls run side by side", async (t) => {
  const sandbox = await open(t);
  const numbers = [...Array(8).keys()];
  const results = await Promise.all(numbers.map((n) => sandbox.runCode(`touch ${n}; until [ $(ls | wc -l) = 8 ]; do sleep 0.01; done; echo ${n}`, sh)));
  assert.deepEqual(results.map((r) => Number(r.stdout)), numbers);
});

test("a kernel", async (t) => {
  const kernel = (await open(t)).kernel();
  await kernel.runCode("x = 41");
  assert.equal((await kernel.runCode("while True: pass", { timeoutS: 0.2 })).fault, "timeout");
  assert.equal((await kernel.runCode("x + 1")).results[0].text, "42");
  await kernel[Symbol.asyncDispose]();
  await assert.rejects(kernel.runCode("1"), /closed/);
});

test("closing", async (t) => {
  const sandbox = await open(t);
  await assert.rejects(sandbox.runCode("echo; sleep 600", { ...sh, onStdout: () => void sandbox.close() }), /closed/);
  await sandbox[Symbol.asyncDispose]();
  assert.equal(fs.existsSync(sandbox.workspace), false);
  await assert.rejects(sandbox.writeFile("f", ""), /closed/);
});

test("an open sandbox lets the program end, and is then cleared up", async () => {
  const code = `import { Sandbox } from "${import.meta.resolve("kern-sandbox")}"; console.log((await Sandbox.open()).workspace)`;
  const workspace = execFileSync(process.execPath, ["--input-type=module", "-e", code], { encoding: "utf8" }).trim();
  assert.match(workspace, /workspace$/);
  while (fs.existsSync(workspace)) await setTimeout(10);
});
