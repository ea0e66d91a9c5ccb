// Starts a local cluster's server or agent. Each is one script, parsed when it was built: loading the same code as a
// hundred modules would be a large part of a cluster's start.
import { createRequire } from "node:module";

/** The script's name without its ending, from tools/scripts.mjs. */
declare const SCRIPT: string;

const require = createRequire(import.meta.url);

// The heap has its sizes by now. V8 refuses compiled code, Node's own too, for as long as a flag is not at its default.
const defaults = process.execArgv.filter((flag) => flag.includes("-space-size=")).map((it) => it.replace(/\d+$/, "0"));
(require("node:v8") as typeof import("node:v8")).setFlagsFromString(defaults.join(" "));

const { readFileSync } = require("node:fs") as typeof import("node:fs");
const { Script } = require("node:vm") as typeof import("node:vm");
const read = (ending: string): Buffer => readFileSync(new URL(`${SCRIPT}.${ending}`, import.meta.url));

// Another release of Node.js ignores the cache, and parses the text.
const script = new Script(read("cjs").toString(), { filename: `${SCRIPT}.cjs`, cachedData: read("cache") });
(script.runInThisContext() as (require: NodeJS.Require, url: string) => void)(require, import.meta.url);
