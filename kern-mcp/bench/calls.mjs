// Times calls of the Node SDK for scripts/bench, as calls.py does. The argument scales the number of rounds.
import { setTimeout } from "node:timers/promises";

import { runCode, Sandbox } from "../sdk/node/index.js";

/**
 * @param {string} title
 * @param {number} rounds
 * @param {Record<string, () => Promise<unknown>>} subjects
 */
async function table(title, rounds, subjects) {
  const rows = Object.entries(subjects).map(([label, call]) => ({ label, call, times: /** @type {number[]} */ ([]) }));
  for (let round = 0; round < rounds * Number(process.argv[2]); round++) {
    for (const { call, times } of rows) {
      await call();
      for (let n = 0; n < 5; n++) {
        await setTimeout(150);
        const began = performance.now();
        await call();
        times.push(performance.now() - began);
      }
    }
  }
  console.log(`\n${title}:\n${"median".padStart(46)}${"p90".padStart(12)}`);
  for (const { label, times } of rows) {
    times.sort((a, b) => a - b);
    console.log(label.padEnd(34) + [0.5, 0.9].map((at) => `${times[Math.floor(times.length * at)].toFixed(2)} ms`.padStart(12)).join(""));
  }
}

const sandbox = await Sandbox.open();
const kernel = sandbox.kernel();
await setTimeout(2000);
await table("print(1) from the Node SDK, 150 ms apart", 4, {
  "runCode, a sandbox of its own": () => runCode("print(1)"),
  "Sandbox.runCode": () => sandbox.runCode("print(1)"),
  "Kernel.runCode": () => kernel.runCode("print(1)"),
});
const lines = "print(('x' * 79 + '\\n') * 100_000, end='')";
const data = Buffer.alloc(8_000_000, "data");
await table("8 MB through the Node SDK", 2, {
  stdout: () => sandbox.runCode(lines),
  "stdout, also streamed": () => sandbox.runCode(lines, { onStdout: () => {} }),
  "writeFile and readFile": () => sandbox.writeFile("f", data).then(() => sandbox.readFile("f")),
});
await sandbox.close();
