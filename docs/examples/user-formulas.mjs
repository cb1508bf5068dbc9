#!/usr/bin/env node
// Let the users of a Node service write formulas in Python, and run them side by side. Needs the Node SDK.
import { runCode } from "kern-sandbox";

const formulas = { discount: "print(80 * 0.9)", broken: "print(80 / 0)", endless: "while True: pass" };

const verdicts = Object.entries(formulas).map(async ([name, code]) => {
  const result = await runCode(code, { image: "python:3.12-slim", memoryMb: 128, timeoutS: 3 });
  return `${name}: ${result.success ? result.stdout.trim() : (result.fault ?? "error")}`;
});
console.log((await Promise.all(verdicts)).join("\n"));

// Prints:
//   discount: 72.0
//   broken: error
//   endless: timeout
