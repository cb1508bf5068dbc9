// index.d.ts documents what this exports.
import * as fs from "node:fs/promises";
import { join, resolve } from "node:path";

import { Connection, SandboxError } from "./connection.js";

export { SandboxError };

/** @import * as api from "./index.d.ts" */

const OPTIONS = [
  ...["image", "setup", "workspace", "workspaceMaxMb", "memoryMb", "tmpfsMb", "cpus", "timeoutS", "profiles", "mounts", "env"],
  ...["user", "egressAllow", "prewarm", "maxOutputBytes", "quiet"],
];
const CALL_OPTIONS = ["timeoutS", "signal", "onStdout", "onStderr"];

/**
 * @param {object} options
 * @param {string[]} known
 */
function checkNames(options, known) {
  if (typeof options !== "object") throw new TypeError(`the options are an object, with any of ${known.join(", ")}`);
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw new TypeError(`there is no option ${unknown}; the options are ${known.join(", ")}`);
}

/** @param {Record<string, string>} forms in base64 */
function parseDisplay(forms) {
  const data = Object.fromEntries(Object.entries(forms).map(([type, encoded]) => [type, Buffer.from(encoded, "base64")]));
  const text = (/** @type {string} */ type) => data[type]?.toString();
  return {
    data,
    text: text("text/plain") ?? "",
    png: data["image/png"],
    jpeg: data["image/jpeg"],
    svg: text("image/svg+xml"),
    html: text("text/html"),
    markdown: text("text/markdown"),
    latex: text("text/latex"),
    get json() {
      return "application/json" in data ? JSON.parse(text("application/json")) : undefined;
    },
  };
}

/**
 * @param {Connection} connection
 * @param {Record<string, unknown>} params
 * @param {api.CallOptions} options
 * @returns {Promise<api.Result>}
 */
async function run(connection, params, options) {
  const { timeoutS, signal, onStdout, onStderr } = options;
  /** @type {import("./connection.js").OnOutput | undefined} */
  const onOutput = (onStdout || onStderr) && ((name, text) => (name === "stdout" ? onStdout : onStderr)?.(text));
  const reply = await connection.call("run", { ...params, timeout_s: timeoutS }, { signal, onOutput });
  return {
    stdout: reply.stdout,
    stderr: reply.stderr,
    exitCode: reply.exit_code,
    fault: reply.fault || null,
    faultDetail: reply.fault_detail,
    success: reply.exit_code === 0 && !reply.fault,
    results: (reply.results ?? []).map(parseDisplay),
    files: reply.files,
    truncated: reply.truncated,
    notes: reply.notes ?? [],
    durationMs: reply.duration_ms,
  };
}

/** @param {unknown} code */
function checkCode(code) {
  if (typeof code !== "string") throw new TypeError("the code must be a string");
  return code;
}

/** @implements {api.Sandbox} */
export class Sandbox {
  #connection;
  #spool;

  /**
   * @param {Connection} connection
   * @param {{workspace: string, spool: string}} places
   */
  constructor(connection, places) {
    if (!(connection instanceof Connection)) throw new TypeError("use await Sandbox.open(options)");
    this.#connection = connection;
    this.#spool = places.spool;
    this.workspace = places.workspace;
  }

  /** @param {api.Options & {signal?: AbortSignal}} options */
  static async open(options = {}) {
    checkNames(options, ["signal", ...OPTIONS]);
    const given = Object.entries(options).filter(([name, value]) => name !== "signal" && value != null);
    const connection = new Connection(Object.fromEntries(given.map(([name, value]) => [name.replace(/[A-Z]/g, "_$&").toLowerCase(), value])));
    try {
      return new Sandbox(connection, await connection.call("open", {}, { signal: options.signal }));
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  /** @type {api.Sandbox["runCode"]} */
  async runCode(code, options = {}) {
    checkNames(options, ["language", ...CALL_OPTIONS]);
    return run(this.#connection, { code: checkCode(code), language: options.language ?? "python" }, options);
  }

  /** @type {api.Sandbox["run"]} */
  async run(argv, options = {}) {
    checkNames(options, ["stdin", ...CALL_OPTIONS]);
    if (!Array.isArray(argv)) throw new TypeError('argv is an array of words; for a line of shell use runCode(line, { language: "sh" })');
    return run(this.#connection, { argv, stdin: Buffer.from(options.stdin ?? "").toString("base64") }, options);
  }

  /**
   * File contents travel through a folder that no box sees, and only kern-mcp touches the workspace.
   * @template T
   * @param {(host: string) => Promise<T>} use
   */
  async #spooled(use) {
    this.#connection.check();
    const host = join(this.#spool, String(this.#connection.newNumber()));
    try {
      return await use(host);
    } finally {
      await fs.rm(host, { force: true });
    }
  }

  /** @type {api.Sandbox["writeFile"]} */
  writeFile(path, data) {
    return this.#spooled(async (host) => {
      await fs.writeFile(host, data);
      await this.#connection.call("upload", { path, host });
    });
  }

  /** @type {api.Sandbox["readFile"]} */
  readFile(path, options = {}) {
    return this.#spooled(async (host) => {
      checkNames(options, ["maxBytes"]);
      await this.#connection.call("download", { path, host, max_bytes: options.maxBytes ?? 1 << 30 });
      return fs.readFile(host);
    });
  }

  /** @type {api.Sandbox["listFiles"]} */
  listFiles(path = ".") {
    return this.#connection.call("list", { path });
  }

  /** @type {api.Sandbox["snapshot"]} */
  async snapshot(archive) {
    await this.#connection.call("snapshot", { host: resolve(archive) });
  }

  /** @type {api.Sandbox["restore"]} */
  async restore(archive) {
    await this.#connection.call("restore", { host: resolve(archive) });
  }

  /** @returns {api.Kernel} */
  kernel() {
    const connection = this.#connection;
    const kernel = connection.newNumber();
    const close = async () => {
      if (connection.isOpen) await connection.call("close_kernel", { kernel });
    };
    return {
      async runCode(code, options = {}) {
        checkNames(options, CALL_OPTIONS);
        return run(connection, { code: checkCode(code), kernel }, options);
      },
      close,
      [Symbol.asyncDispose]: close,
    };
  }

  close() {
    return this.#connection.close();
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }
}

/** @type {typeof api.runCode} */
export async function runCode(code, options = {}) {
  checkNames(options, ["language", ...CALL_OPTIONS, ...OPTIONS]);
  const { language, signal, onStdout, onStderr, ...rest } = options;
  const sandbox = await Sandbox.open({ prewarm: 0, signal, ...rest });
  try {
    return await sandbox.runCode(code, { language, signal, onStdout, onStderr });
  } finally {
    await sandbox.close();
  }
}
