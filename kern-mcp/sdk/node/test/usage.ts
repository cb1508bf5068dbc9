// Never run: tsc checks that the declarations take what the manual shows, and refuse mistakes.
import { runCode, Sandbox, type Fault } from "kern-sandbox";

const sandbox = await Sandbox.open({ memoryMb: 256, mounts: [{ source: "data", target: "/data" }] });
const result = await sandbox.runCode("1", { language: "node", onStdout: (text) => text.trim() });
result.fault satisfies Fault | null;
result.results[0].png satisfies Uint8Array | undefined;
(await sandbox.kernel().runCode("1")).success satisfies boolean;

// @ts-expect-error no such language
await runCode("1", { language: "perl" });
// @ts-expect-error no such option
await Sandbox.open({ memory_mb: 1 });
// @ts-expect-error only open makes one
new Sandbox();
