import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const CONTENTS = "contents.json";

/** Lists a build's files with their hashes, for src/cluster/installation.ts. The same build leaves the list untouched. */
export function writeContents(dist) {
  const hashes = readdirSync(dist, { recursive: true })
    .filter((name) => /\.[cm]?js$/.test(name) && statSync(join(dist, name)).isFile())
    .toSorted()
    .map((name) => [
      name,
      createHash("sha256")
        .update(readFileSync(join(dist, name)))
        .digest("hex"),
    ]);
  const [file, text] = [join(dist, CONTENTS), JSON.stringify(Object.fromEntries(hashes))];
  if (existsSync(file) && readFileSync(file, "utf8") === text) return;
  writeFileSync(`${file}.new`, text);
  renameSync(`${file}.new`, file);
}
