import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { stringify } from "yaml";
import { packTar } from "../../src/node/images/archive.ts";
import { readDump } from "../../src/why/read/dump.ts";
import { answer } from "../../src/why/report.ts";
import { damaged, edits, inScratch, key, mapOf, property, textOf } from "./property.ts";

const note = textOf([..."aé:#'\"\\-{[", " b", "\nkind: c", "\n---\nd", "yes", "1"], 5);
const lists = fc.array(mapOf(key, note), { minLength: 1, maxLength: 3 }).map((all) => ({
  apiVersion: "v1",
  items: all.map((annotations, index) => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { annotations, creationTimestamp: "2024-01-02T03:04:05Z", name: `pod-${index}`, namespace: "shop" },
    spec: { containers: [{ name: "main" }] },
    status: { phase: "Pending" },
  })),
  kind: "List",
}));

const yaml = (value) => stringify(value, { version: "1.1", indentSeq: false, lineWidth: 0 });
const FORMS = {
  yaml,
  documents: ({ items }) => items.map(yaml).join("---\n"),
  json: (list) => JSON.stringify(list, null, 4),
  lines: ({ items }) => items.map((item) => `${JSON.stringify(item)}\n`).join(""),
};
const SAVINGS = {
  plain: (text) => Buffer.from(text),
  pasted: (text) => Buffer.from(`$ oc get pods\n${text}\n$ `),
  windows: (text) => Buffer.from(`\uFEFF${text.replaceAll("\n", "\r\n")}`, "utf16le"),
};
const tar = (content) => packTar([{ name: "dump/pods.yaml", content }]);
const WRAPPINGS = { none: (bytes) => bytes, gzip: gzipSync, tar, tgz: async (bytes) => gzipSync(await tar(bytes)) };

const oneOf = (table) => fc.constantFrom(...Object.keys(table));
const dumps = fc.record({ list: lists, form: oneOf(FORMS), saving: oneOf(SAVINGS), wrapping: oneOf(WRAPPINGS) });
const bytesOf = ({ list, form, saving, wrapping }) => WRAPPINGS[wrapping](SAVINGS[saving](FORMS[form](list)));

const read = (bytes) =>
  inScratch((dir) => {
    writeFileSync(join(dir, "saved"), bytes);
    return readDump([join(dir, "saved")]);
  });

/** A reader reports whatever is thrown at it as the reason for a skip, so its own faults show only by their words. */
const OWN_FAULT =
  /is not a function|is not iterable|Cannot (read|convert|destructure)|out of range|Invalid \w+ (value|length)/;

export const DUMPS = [
  property("dumps: form, encoding and archive make no difference", 80, [dumps], async (dump) => {
    const { objects, skipped } = await read(await bytesOf(dump));
    const notesOf = (pods) => pods.map(({ metadata }) => [metadata.name, metadata.annotations]);
    assert.deepEqual([notesOf(objects), skipped], [notesOf(dump.list.items), []]);
  }),
  property("dumps: a damaged one gives a report, or says why not", 150, [dumps, edits], async (dump, changes) => {
    const outcome = await read(damaged(await bytesOf(dump), changes)).catch((error) => error);
    if (outcome instanceof Error) assert.match(outcome.message, /^nothing could be read: \S/);
    assert.doesNotMatch(outcome.message ?? JSON.stringify(answer(outcome, {}).skipped), OWN_FAULT);
  }),
];
