// Installations of the built package, outside the checkout.
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { writeContents } from "../../tools/contents.mjs";
import { CHECKOUT } from "./cluster.ts";

export const SQLITE = ["@photostructure/sqlite", "node-gyp-build"];

/** Replaces what is at `root`. The dependencies are links to the checkout's. */
export function install(root: string, dependencies = [...SQLITE, "koffi", "@koromix"]): void {
  rmSync(root, { recursive: true, force: true });
  for (const name of ["bin", "dist", "types", "package.json"])
    cpSync(join(CHECKOUT, name), join(root, name), { recursive: true });
  for (const name of dependencies) {
    mkdirSync(dirname(join(root, "node_modules", name)), { recursive: true });
    symlinkSync(join(CHECKOUT, "node_modules", name), join(root, "node_modules", name));
  }
}

/** Makes another release of an installation: the same code, with a new name for every chunk. */
export function renameChunks(root: string): void {
  const dist = join(root, "dist");
  const renamed = (text) => text.replaceAll(/-([A-Z\d]{8})\.js/g, "-$1-next.js");
  for (const name of readdirSync(dist).filter((each) => each.endsWith(".js"))) {
    const text = readFileSync(join(dist, name), "utf8");
    rmSync(join(dist, name));
    writeFileSync(join(dist, renamed(name)), renamed(text));
  }
  writeContents(dist);
}
