// Builds a daemon as one script with V8's cache of it, and the module that starts it: see src/cluster/boot.ts.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { Script } from "node:vm";
import { build } from "esbuild";

/** Resolves to the names of the files in dist/. Dynamic imports are in the script too, and still run on first use. */
export async function buildScript(name, entry, settings) {
  const { outputFiles } = await build({
    ...settings,
    entryPoints: { [name]: entry },
    // V8 tells one text from another by its length alone, so a cache goes by the name of its text's hash.
    entryNames: "[name]-[hash]",
    outExtension: { ".js": ".cjs" },
    format: "cjs",
    banner: { js: '(function (require, ownUrl) { "use strict";' },
    footer: { js: "})" },
    define: { "import.meta.url": "ownUrl" },
    supported: { "dynamic-import": false },
    logOverride: { "empty-import-meta": "error" },
    write: false,
  });
  const [{ path, text }] = outputFiles;
  const script = basename(path, ".cjs");
  const cache = path.replace(/cjs$/, "cache");
  if (!existsSync(cache)) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
    writeFileSync(cache, new Script(text).createCachedData());
  }
  await build({
    ...settings,
    entryPoints: { [name]: "src/cluster/boot.ts" },
    banner: {},
    define: { SCRIPT: JSON.stringify(script) },
  });
  return [`${name}.js`, `${script}.cjs`, `${script}.cache`];
}
