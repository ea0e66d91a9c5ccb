// Bundles the programs into dist/. Dynamic imports become chunks of their own, so a command loads only what it uses.
import { readdir, readFile, rm } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { CONTENTS, writeContents } from "./contents.mjs";
import { buildScript } from "./scripts.mjs";
import { NOTHING, sharedShapes } from "./shared-shapes.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const manifest = JSON.parse(await readFile(`${root}package.json`, "utf8"));

/** V8 reads a large table several times faster through JSON.parse than as an object literal. */
const jsonAsText = {
  name: "json-as-text",
  setup(bundler) {
    bundler.onLoad({ filter: /generated\/.*\.json$/ }, async ({ path }) => ({
      contents: `export default JSON.parse(${JSON.stringify(await readFile(path, "utf8"))});`,
      loader: "js",
    }));
  },
};

const settings = {
  absWorkingDir: root,
  outdir: "dist",
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  // The run-time dependencies are the native addons. Every other library is bundled.
  external: Object.keys(manifest.dependencies),
  // Bundled CommonJS libraries call require() for Node's own modules.
  banner: {
    js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
  },
  plugins: [jsonAsText, sharedShapes],
  logLevel: "warning",
  metafile: true,
};

/** The console's app, which `src/console/serve.ts` serves from dist/console/. */
const consoleApp = {
  absWorkingDir: root,
  outdir: "dist/console",
  entryPoints: {
    main: "src/console/app/main.tsx",
    theme: "src/console/app/styles/index.css",
    logo: "src/console/app/logo.svg",
  },
  bundle: true,
  splitting: true,
  minify: true,
  format: "esm",
  target: "es2023",
  loader: { ".svg": "copy", ".woff2": "file" },
  // The backgrounds of themes that the console does not offer.
  external: ["./assets/images/*"],
  logLevel: "warning",
  metafile: true,
};

const [{ metafile }, builder, app, ...scripts] = await Promise.all([
  build({
    ...settings,
    splitting: true,
    entryPoints: {
      cli: "src/cli/main.ts",
      "fake-nodes": "src/cluster/fake-nodes.ts",
      index: "src/cluster/library/index.ts",
      keeper: "src/cluster/library/keeper.ts",
    },
  }),
  // One file each, because it is all that their images, and the console's thread, take from here.
  build({
    ...settings,
    entryPoints: {
      builder: "src/builder/main.ts",
      "must-gather": "src/cli/must-gather.ts",
      "why-thread": "src/console/why-thread.ts",
    },
  }),
  build(consoleApp),
  ...["server", "agent"].map((name) => buildScript(name, `src/cluster/${name}.ts`, settings)),
]);
const outputs = [
  ...Object.keys({ ...metafile.outputs, ...builder.metafile.outputs, ...app.metafile.outputs }),
  ...scripts.flat().map((name) => `dist/${name}`),
];

// Such an import has named exports when tests run the source, and none in the bundle.
for (const [file, { imports }] of Object.entries(metafile.inputs)) {
  const lazy = imports.find(({ kind, path }) => kind === "dynamic-import" && metafile.inputs[path]?.format === "cjs");
  if (lazy)
    throw new Error(`${file} imports the CommonJS package ${lazy.original} lazily: import a module that re-exports it`);
}

for (const file of outputs.filter((name) => name.endsWith("js"))) {
  const line = (await readFile(`${root}${file}`, "utf8")).split("\n").find((text) => text.includes(NOTHING));
  if (line) throw new Error(`${file} has text that reads like a spread; word it otherwise: ${line}`);
}

// Old chunks go last, and unchanged ones keep their names, so building again does not pull them from a running cluster.
for (const name of await readdir(`${root}dist`, { recursive: true })) {
  const isStale = ![CONTENTS, "console"].includes(name) && !outputs.includes(`dist/${name}`);
  if (isStale) await rm(`${root}dist/${name}`, { recursive: true, force: true });
}
writeContents(`${root}dist`);
