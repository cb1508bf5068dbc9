// Starts kern-mcp, which does all the work, and speaks JSON-RPC with it.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { getSystemErrorName } from "node:util";

const INVALID_PARAMS = -32602;
const SYSTEM_ERROR = 1;
// A line over 64 MiB would be refused with no id to say whose it was.
const MAX_REQUEST = 60 << 20;

export class SandboxError extends Error {
  name = "SandboxError";
}

/**
 * @typedef {(name: "stdout" | "stderr", text: string) => unknown} OnOutput
 * @typedef {{code: number, message: string, data: number}} Failure
 * @typedef {{resolve: (result: any) => void, reject: (error: unknown) => void, output: (name: "stdout" | "stderr", text: string) => void, ahead: Record<string, string>}} Waiter
 */

/** @param {Failure} failure */
function errorOf({ code, message, data }) {
  if (code === SYSTEM_ERROR) return Object.assign(new Error(message), { code: getSystemErrorName(-data) });
  return code === INVALID_PARAMS ? new TypeError(message) : new SandboxError(message);
}

/**
 * JSON would turn a number that is not finite into null, and a Map into an empty object, and so either into the default.
 * @param {unknown} message
 */
function encode(message) {
  return JSON.stringify(message, (key, value) => {
    if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`${key} is ${value}; give a finite number`);
    if (value instanceof Map || value instanceof Set) throw new TypeError(`${key} is a ${value.constructor.name}; give a plain object or an array`);
    return value;
  });
}

export class Connection {
  #child;
  #closed;
  #lastNumber = 0;
  /** @type {Map<number, Waiter>} */
  #waiting = new Map();
  /** @type {Buffer[]} */
  #partial = [];
  /** @type {{id: number, name: string, size: number} | undefined} a long stream, which comes before its reply and is no JSON; size is what is left */
  #raw;
  #ended = "";

  /** @param {Record<string, unknown>} options */
  constructor(options) {
    const carried = fileURLToPath(new URL(`bin/linux-${process.arch}/kern-mcp`, import.meta.url));
    // In a session of its own it outlasts a Ctrl-C that the program handles. It ends when its input does.
    this.#child = spawn(existsSync(carried) ? carried : "kern-mcp", [], {
      env: { ...process.env, _KERN_SDK_OPTIONS: encode(options), _KERN_SDK_PROTOCOL: "2" },
      stdio: ["pipe", "pipe", "inherit"],
      detached: true,
    });
    this.#child.stdin.on("error", () => {}); // "close" tells of the end
    this.#child.stdout.on("data", (chunk) => this.#read(chunk));
    this.#child.on("error", (error) => {
      const missing = "code" in error && error.code === "ENOENT";
      this.#ended ||= missing ? "kern-mcp is neither in this package nor on PATH; install kern" : `kern-mcp: ${error.message}`;
    });
    this.#closed = new Promise((resolve) => {
      this.#child.on("close", (code, signal) => {
        this.#ended ||= `kern-mcp has ended, with ${signal ?? `code ${code}`}`;
        for (const waiter of this.#waiting.values()) waiter.reject(new SandboxError(this.#ended));
        resolve(undefined);
      });
    });
  }

  newNumber() {
    return ++this.#lastNumber;
  }

  check() {
    if (this.#ended) throw new SandboxError(this.#ended);
  }

  get isOpen() {
    return !this.#ended;
  }

  /**
   * Makes a call. If the signal aborts or onOutput throws, the call is cancelled.
   * @param {string} method
   * @param {Record<string, unknown>} params
   * @param {{signal?: AbortSignal, onOutput?: OnOutput}} [options]
   * @returns {Promise<any>}
   */
  async call(method, params, { signal, onOutput } = {}) {
    this.check();
    signal?.throwIfAborted();
    const id = this.newNumber();
    this.#send({ id, method, params: onOutput ? { ...params, stream: id } : params });
    /** @type {(reason: unknown) => void} */
    let cancel = () => {};
    const abort = () => cancel(signal?.reason);
    signal?.addEventListener("abort", abort);
    try {
      return await new Promise((resolve, reject) => {
        cancel = (reason) => {
          this.#send({ method: "notifications/cancelled", params: { requestId: id } });
          reject(reason);
        };
        // Each piece of output waits for the callback to be done with the last, and the result for them all.
        let handled = Promise.resolve();
        this.#waiting.set(id, {
          ahead: {},
          resolve: (result) => void handled.then(() => resolve(result)),
          reject,
          output: (name, text) => {
            const handle = async () => {
              if (this.#waiting.has(id)) await onOutput?.(name, text);
              this.#send({ id: this.newNumber(), method: "ack", params: { stream: id } });
            };
            handled = handled.then(handle).catch((error) => {
              this.#waiting.delete(id);
              cancel(error);
            });
          },
        });
        this.#keepAlive();
      });
    } finally {
      signal?.removeEventListener("abort", abort);
      this.#waiting.delete(id);
      this.#keepAlive();
    }
  }

  /** Resolves once every box has ended and the temporary files are gone. */
  async close() {
    this.#ended = "the sandbox is closed";
    this.#child.stdin.end();
    this.#keepAlive();
    await this.#closed;
  }

  // An idle sandbox does not keep the program from ending.
  #keepAlive() {
    const needed = this.#waiting.size > 0 || this.#ended !== "";
    for (const handle of [this.#child, this.#child.stdout]) Reflect.get(handle, needed ? "ref" : "unref").call(handle);
  }

  /** @param {Record<string, unknown>} message */
  #send(message) {
    const line = Buffer.from(`${encode({ jsonrpc: "2.0", ...message })}\n`);
    if (line.length > MAX_REQUEST) throw new RangeError(`the request is over ${MAX_REQUEST >> 20} MiB; put the data in a file with writeFile`);
    this.#child.stdin.write(line);
  }

  /** @param {Buffer} chunk */
  #read(chunk) {
    while (chunk.length > 0) {
      const raw = this.#raw;
      const size = raw ? Math.min(raw.size, chunk.length) : chunk.indexOf(10) + 1 || chunk.length;
      const isWhole = raw ? (raw.size -= size) === 0 : chunk[size - 1] === 10;
      this.#partial.push(chunk.subarray(0, size));
      chunk = chunk.subarray(size);
      if (isWhole) this.#take(Buffer.concat(this.#partial.splice(0)).toString());
    }
  }

  /** @param {string} text a line, or the stream that the last one announced */
  #take(text) {
    if (this.#raw) {
      const waiter = this.#waiting.get(this.#raw.id);
      if (waiter) waiter.ahead[this.#raw.name] = text;
      this.#raw = undefined;
      return;
    }
    const { id, method, params, result, error } = JSON.parse(text);
    const waiter = this.#waiting.get(params?.stream ?? id);
    if (method === "raw") this.#raw = params;
    else if (params) waiter?.output(params.name, params.text);
    else if (error) waiter?.reject(errorOf(error));
    else waiter?.resolve(result && Object.assign(result, waiter.ahead));
  }
}
