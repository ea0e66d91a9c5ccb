// An esbuild plugin. In Node.js 20, each object made by a literal that begins with a spread gets a hidden class of its
// own as soon as it gains a property or is frozen. That costs memory, and makes every function that reads such objects
// miss its caches. Spreading nothing first means the same, and avoids it.
import { readFile } from "node:fs/promises";

/** It is replaced in code only, so one that is left in the output shows that the pattern matched something else. */
export const NOTHING = "NOTHING_TO_SPREAD";

export const sharedShapes = {
  name: "shared-shapes",
  setup(bundler) {
    bundler.initialOptions.define = { ...bundler.initialOptions.define, [NOTHING]: "undefined" };
    bundler.onLoad({ filter: /\.ts$/ }, async ({ path }) => ({
      contents: (await readFile(path, "utf8")).replace(/\{(?=\s+\.\.\.[\w([{])/g, `{ ...${NOTHING},`),
      loader: "ts",
    }));
  },
};
