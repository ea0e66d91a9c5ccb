// Builds the simulator: Underway's source as it is, with each module that touches a host replaced by its stand-in.
import { mkdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { build } from "esbuild";
import { sharedShapes } from "../../tools/shared-shapes.mjs";
import { BUGS } from "./bugs.ts";
import { standIns } from "./fakes/host.ts";

const root = join(import.meta.dirname, "../..");
const source = join(root, "src");

/** The module's other exports stay real if it has no effects, and else throw when they are called. */
async function standInFor(name: string): Promise<string> {
  const own = Object.keys(standIns[name]);
  const all = name.startsWith("node:")
    ? Object.keys(await import(name)).filter((key) => key !== "default")
    : Array.from(
        readFileSync(join(source, name), "utf8").matchAll(/^export (?:async )?(?:function|const|class) (\w+)/gm),
        ([, key]) => key,
      );
  const exportOf = (key: string) => {
    const fake = `standIns["${name}"].${key}`;
    // The stand-ins import the source too, so they are looked up only when they are used.
    if (!own.includes(key))
      return `export function ${key}() { throw new Error("${key} of ${name} is not simulated"); }`;
    if (typeof standIns[name][key] !== "function")
      return `export const ${key} = ${JSON.stringify(standIns[name][key])};`;
    return `export function ${key}(...args) { return new.target ? new ${fake}(...args) : ${fake}(...args); }`;
  };
  const exports = name === "node:crypto" ? [`export * from "${name}";`, ...own.map(exportOf)] : all.map(exportOf);
  return [`import { standIns } from "./fakes/host.ts";`, ...exports].join("\n");
}

/** Each bug is put in beside the right code, and takes effect only in a run that names it. */
function withBugs(file: string): string {
  let text = readFileSync(join(source, file), "utf8");
  for (const [name, { after = "", right, wrong }] of Object.entries(BUGS).filter(([, bug]) => bug.file === file)) {
    if (!text.includes(after + right))
      throw new Error(`src/${file} no longer has \`${right}\`: update the bug ${name}`);
    text = text.replace(after + right, () => `${after}(globalThis.simulatedBug === "${name}" ? ${wrong} : ${right})`);
  }
  return text;
}

const simulated = (hasBugs: boolean) => ({
  name: "simulated",
  setup(bundler) {
    bundler.onResolve({ filter: /^node:(fs|crypto)/ }, ({ path, importer }) =>
      importer.startsWith(source) ? { path, namespace: "stand-in" } : undefined,
    );
    const loadStandIn = async (name) => ({ contents: await standInFor(name), resolveDir: import.meta.dirname });
    bundler.onLoad({ filter: /./, namespace: "stand-in" }, ({ path }) => loadStandIn(path));
    const files = [...Object.keys(standIns), ...(hasBugs ? Object.values(BUGS).map(({ file }) => file) : [])];
    bundler.onLoad({ filter: new RegExp(`/src/(${files.join("|")})$`) }, ({ path }) => {
      const name = relative(source, path);
      return name in standIns ? loadStandIn(name) : { contents: withBugs(name), loader: "ts" };
    });
  },
});

/** Resolves to the path of the program of `main.ts`, which the caller removes. */
export async function buildSimulator({ hasBugs }: { hasBugs: boolean }): Promise<string> {
  // Inside the checkout, where the native addons are found.
  const outfile = join(root, ".simulator", `${process.pid}.mjs`);
  mkdirSync(join(outfile, ".."), { recursive: true });
  const { dependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  await build({
    entryPoints: [join(import.meta.dirname, "main.ts")],
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    target: "node20.19",
    external: Object.keys(dependencies),
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
    plugins: [simulated(hasBugs), sharedShapes],
    logLevel: "error",
  });
  return outfile;
}
