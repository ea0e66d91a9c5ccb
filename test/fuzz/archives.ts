// The tar reader of image layers, and the unpacking of a build's upload.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { unpack } from "../../src/builder/archive.ts";
import { ByteReader } from "../../src/client/registry/bytes.ts";
import { packTar } from "../../src/node/images/archive.ts";
import { readTar } from "../../src/node/images/tar.ts";
import { chunksOf, cuts, damaged, edits, inScratch, property, textOf } from "./property.ts";

const name = textOf(["a", "é", " ", "=", "\n", "b/c", "d".repeat(60)], 5).map((text) => `x${text}`);
const content = fc.constantFrom(0, 1, 511, 512, 513).map((size) => "z".repeat(size));
const files = fc.array(fc.record({ name, content, uid: fc.nat(70_000) }, { noNullPrototype: true }), { maxLength: 3 });

async function entriesIn(chunks) {
  const entries = [];
  for await (const entry of readTar(new ByteReader(Readable.from(chunks)))) {
    const text = String(await buffer(entry.content));
    entries.push({ name: Buffer.from(entry.name, "latin1").toString(), content: text, uid: entry.uid });
  }
  return entries;
}

const path = fc
  .array(fc.constantFrom("a", "b", "victim", ".."), { minLength: 1, maxLength: 2 })
  .map((steps) => steps.join("/"));
const members = fc.record({
  name: fc.constantFrom("a", "b", "a/b", "a/victim", "b/victim", "b/new/file", "a/../b"),
  type: fc.constantFrom("file", "directory", "symlink", "symlink", "link"),
  linkname: path,
  isAbsolute: fc.boolean(),
});

export const ARCHIVES = [
  property("layers: a library's tar is read back, however it is cut up", 60, [files, cuts], async (entries, places) =>
    assert.deepEqual(await entriesIn(chunksOf(await packTar(entries), places)), entries),
  ),
  property("layers: a damaged tar is read or refused", 100, [files, edits], async (entries, changes) =>
    entriesIn([damaged(await packTar(entries), changes)]).catch((error) =>
      assert.match(error.message, /\btar\b|cut short|invalid|sparse/),
    ),
  ),
  property("uploads: no chain of links changes what is outside", 60, [fc.array(members, { maxLength: 5 })], (entries) =>
    inScratch(async (dir) => {
      // Deeper than these links could climb, so that even a failure stays in the scratch directory.
      const steps = [..."0123456789"];
      const around = join(dir, ...steps);
      mkdirSync(join(around, "root"), { recursive: true });
      writeFileSync(join(around, "victim"), "untouched");
      const aimed = entries.map(({ isAbsolute, linkname, ...entry }) => ({
        ...entry,
        ...(entry.type.endsWith("link") && { linkname: isAbsolute ? join(around, linkname) : linkname }),
      }));
      writeFileSync(join(around, "upload"), await packTar(aimed));
      // An upload that contradicts itself is refused part of the way.
      await unpack(join(around, "upload"), join(around, "root")).catch(() => {});
      for (const [depth, step] of steps.entries())
        assert.deepEqual(readdirSync(join(dir, ...steps.slice(0, depth))), [step]);
      const victim = join(around, "victim");
      assert.deepEqual(
        [readdirSync(around), readFileSync(victim, "utf8"), statSync(victim).nlink],
        [["root", "upload", "victim"], "untouched", 1],
      );
    }),
  ),
];
