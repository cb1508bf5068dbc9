/// <reference types="node" />

export type Language = "python" | "bash" | "sh" | "node";
export type Fault = "timeout" | "oom" | "pids_limit" | "escape_blocked" | "killed" | "workspace_full";

/** Shows a host file or folder to every box. */
export interface Mount {
  source: string;
  target: string;
  writable?: boolean;
}

/** A sandbox's options. One that is left out takes its KERN_MCP_ variable, or else its default. */
export interface Options {
  image?: string;
  setup?: string;
  workspace?: string;
  workspaceMaxMb?: number;
  memoryMb?: number;
  tmpfsMb?: number;
  cpus?: number;
  timeoutS?: number;
  profiles?: readonly string[];
  mounts?: readonly Mount[];
  env?: Readonly<Record<string, string>>;
  user?: string;
  egressAllow?: readonly string[];
  prewarm?: number;
  maxOutputBytes?: number;
  quiet?: boolean;
}

export interface CallOptions {
  timeoutS?: number;
  /** Aborting ends the cell, or interrupts it in a kernel, and rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Gets all of the output as it comes. The cell waits for a promise that this returns. */
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
}

/** One value that a cell has shown, in each form that it has. */
export interface Display {
  /** By media type. */
  data: Record<string, Buffer>;
  text: string;
  png?: Buffer;
  jpeg?: Buffer;
  svg?: string;
  html?: string;
  markdown?: string;
  latex?: string;
  readonly json?: unknown;
}

/** What has become of a file of the workspace during a call. */
export interface FileChange {
  path: string;
  size: number;
  change: "created" | "modified" | "deleted";
}

/** One line of a listing. */
export interface Entry {
  path: string;
  size: number;
  kind: "file" | "folder" | "link" | "fifo" | "socket" | "device";
}

/** How a cell or a command ended. */
export interface Result {
  stdout: string;
  stderr: string;
  exitCode: number;
  /** Why the sandbox stopped it. No cell can fake this. */
  fault: Fault | null;
  faultDetail: string;
  success: boolean;
  results: Display[];
  files: FileChange[];
  /** Whether the middle of a stream was left out. */
  truncated: boolean;
  notes: string[];
  durationMs: number;
}

/** The sandbox cannot start, is closed, or refuses a request. What a cell does is never one. */
export class SandboxError extends Error {}

/** A workspace, and a fresh box around it for each call. Calls may run side by side. */
export class Sandbox {
  private constructor();
  /** Resolves once cells can run, and rejects with a SandboxError if no box can start. */
  static open(options?: Options & { signal?: AbortSignal }): Promise<Sandbox>;
  /** The host folder that boxes see as /workspace. Cells can plant links there, so prefer readFile and writeFile. */
  readonly workspace: string;
  /** Runs code, by default Python, in a fresh box. */
  runCode(code: string, options?: CallOptions & { language?: Language }): Promise<Result>;
  /** Runs a program in a fresh box. No shell reads its arguments. */
  run(argv: readonly string[], options?: CallOptions & { stdin?: string | Uint8Array }): Promise<Result>;
  /** Creates or replaces a file of the workspace, with its folders. */
  writeFile(path: string, data: string | Uint8Array): Promise<void>;
  /** Reads a regular file of the workspace, and refuses one over maxBytes, by default 1 GiB. */
  readFile(path: string, options?: { maxBytes?: number }): Promise<Buffer>;
  /** Lists all that is below a folder of the workspace. */
  listFiles(path?: string): Promise<Entry[]>;
  /** Saves the workspace as a tar file on the host. */
  snapshot(archive: string): Promise<void>;
  /** Makes the workspace hold just what a snapshot does. */
  restore(archive: string): Promise<void>;
  /** Returns a new Python interpreter that keeps its variables from cell to cell. */
  kernel(): Kernel;
  /** Ends every box, and removes the workspace if it is temporary. */
  close(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

/** One Python interpreter in one box. Its cells run in turn. */
export interface Kernel {
  /** Runs a cell. A timeout interrupts it; if the variables are lost, the result's notes say so. */
  runCode(code: string, options?: CallOptions): Promise<Result>;
  /** Waits for the cells that have been sent, and ends the interpreter. */
  close(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

/** Runs code in a sandbox of its own, which is closed afterwards. */
export function runCode(code: string, options?: Options & CallOptions & { language?: Language }): Promise<Result>;
