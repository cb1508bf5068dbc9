// Runs one JavaScript cell inside a box, for the engine at the other end of the pipes in /cell.
"use strict";
const fs = require("node:fs");
const util = require("node:util");
const vm = require("node:vm");

const events = fs.openSync("/cell/events", "w");

/** @param {string | Uint8Array} event */
const emit = (event) => fs.writeFileSync(events, event);

/**
 * Shows each value, as the last expression of a cell is shown. The bytes of a PNG or JPEG file are an image.
 * @param {unknown[]} values
 */
function display(...values) {
  for (const value of values) {
    /** @type {Record<string, Uint8Array>} */
    const forms = { "text/plain": Buffer.from(util.inspect(value)) };
    if (value instanceof Uint8Array) {
      const magic = Buffer.from(value.subarray(0, 4)).toString("latin1");
      if (magic === "\x89PNG") forms["image/png"] = value;
      if (magic.startsWith("\xff\xd8\xff")) forms["image/jpeg"] = value;
    }
    for (const [kind, data] of Object.entries(forms)) {
      emit(`form ${kind} ${data.length}\n`);
      emit(data);
    }
    emit("show\n");
  }
}

/** @param {unknown} value */
async function showLast(value) {
  const settled = await value;
  if (settled !== undefined) display(settled);
}

/**
 * Ends the cell, and prints only its own frames and those of the workspace.
 * @param {unknown} error
 */
function fail(error) {
  const isOwn = /[ (](file:\/\/)?(\/cell\/\d+\.js|\/workspace\/[^()]*):\d+:\d+\)?( \{)?$/;
  const lines = util.inspect(error).split("\n");
  const kept = lines.flatMap((line) => (!/^\s+at /.test(line) || isOwn.test(line) ? [line] : line.endsWith(" {") ? ["{"] : []));
  console.error(kept.join("\n"));
  process.exit(1);
}

/**
 * @param {string} source
 * @param {string} filename
 * @returns {unknown} why the source is no script, if it is not
 */
function scriptError(source, filename) {
  try {
    new vm.Script(source, { filename });
  } catch (error) {
    return error;
  }
  return undefined;
}

/**
 * Runs source that has import statements or awaits at its top level. It has to seem to be in the workspace.
 * @param {string} source
 */
async function runAsModule(source) {
  // If the last line is a whole expression, it can be exported. If it is less or more, or the end of a string, the module does not parse.
  const start = source.trimEnd().lastIndexOf("\n") + 1;
  const canShow = /^[^\s([`+\-/.]/.test(source.slice(start)) && !/^(async\s+)?(function|class)\b/.test(source.slice(start));
  const last = source.slice(start).trimEnd().replace(/;\s*(\/\/[^"'`]*)?$/, "");
  const exporting = `export { kern$last };${source.slice(0, start)}const kern$last = (${last}\n);`;
  const sources = { "file:///workspace/[cell]": source, "file:///workspace/[cell]?": exporting };
  const hooks = `const sources = ${JSON.stringify(sources)};
    export const resolve = (url, context, next) => (url in sources ? { url, shortCircuit: true } : next(url, context));
    export const load = (url, context, next) =>
      url in sources ? { format: "module", source: "globalThis[Symbol.for('kern.started')] = true;" + sources[url], shortCircuit: true } : next(url, context);`;
  require("node:module").register(`data:text/javascript,${encodeURIComponent(hooks)}`);
  const [plain, showing] = Object.keys(sources);
  try {
    if (canShow) return await showLast((await import(showing)).kern$last);
  } catch (error) {
    if (Symbol.for("kern.started") in globalThis || !(error instanceof SyntaxError)) throw error;
  }
  await import(plain);
}

/** @param {(source: string) => unknown} evaluate in the global scope of `node -e` */
module.exports = (evaluate) => {
  // What is queued for a full pipe would be lost at process.exit.
  for (const stream of [process.stdout, process.stderr]) Reflect.get(stream, "_handle")?.setBlocking(true);
  Object.assign(globalThis, { display });
  process.on("uncaughtException", (error) => {
    if (process.listenerCount("uncaughtException") === 1) fail(error);
  });
  const requests = fs.openSync("/cell/requests", "r");
  emit("ready\n");
  const request = Buffer.alloc(256);
  const path = request.toString("utf8", 0, fs.readSync(requests, request)).trim().split(" ")[1];
  const source = fs.readFileSync(path, "utf8").replace(/^#!.*/, "");

  const error = scriptError(source, path);
  if (error === undefined) {
    showLast(evaluate(`${source}\n//# sourceURL=${path}`)).catch(fail);
  } else if (/\b(import|export|await)\b/.test(source)) {
    runAsModule(source).catch(fail);
  } else {
    fail(error);
  }
};
