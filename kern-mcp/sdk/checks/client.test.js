// kern-mcp under the protocol's own TypeScript client, which checks each message and each tool's output schema.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

test("a session", async (t) => {
  const client = new Client({ name: "test", version: "1" });
  const errors = [];
  client.onerror = (error) => errors.push(error);
  await client.connect(new StdioClientTransport({ command: "kern-mcp", env: { ...process.env, KERN_MCP_MEMORY_MB: "400" } }));
  t.after(() => client.close());
  const call = (name, args, options) => client.callTool({ name, arguments: args }, undefined, options);

  const { tools } = await client.listTools();
  assert.deepEqual(
    tools.map((tool) => [tool.name, tool.annotations.readOnlyHint]),
    [["run_code", false], ["write_file", false], ["read_file", true], ["list_files", true]],
  );
  await client.ping();

  await call("write_file", { path: "data.csv", content: "x,y\n1,2\n3,4\n" });
  const drawn = await call("run_code", { code: "import pandas as pd\nd = pd.read_csv('data.csv')\nd.plot().figure.savefig('d.png')\nint(d.y.sum())" });
  assert.deepEqual(drawn.content.map((block) => block.type), ["text", "image", "text"]);
  assert.equal(drawn.structuredContent.results[0], "6");
  assert.equal(drawn.structuredContent.files[0].path, "d.png");
  assert.equal((await call("read_file", { path: "d.png" })).content[0].mimeType, "image/png");
  assert.deepEqual((await call("list_files", {})).structuredContent.files.map((file) => file.path), ["d.png", "data.csv"]);

  const starved = await call("run_code", { code: "x = [bytearray(b'x') * 2**20 for _ in range(2000)]" });
  assert.deepEqual([starved.isError, starved.structuredContent.fault], [true, "oom"]);
  assert.equal((await call("read_file", { path: "absent" })).isError, true);
  await assert.rejects(call("run_code", { code: "1", stdin: "" }), { code: -32602, message: /stdin/ });

  const controller = new AbortController();
  const options = { signal: controller.signal, onprogress: () => controller.abort("seen") };
  await assert.rejects(call("run_code", { code: "sleep 600", language: "sh" }, options), /seen/);
  assert.equal((await call("run_code", { code: "echo next", language: "bash" })).structuredContent.stdout, "next\n");
  assert.deepEqual(errors, []);
});
