import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ManualClock } from "../model/clock.ts";
import { DiskCopies } from "./copies.ts";

const PATIENCE_MS = 1000;

/** A directory in which an agent that has stopped left a copy called `key`. */
function inherited() {
  const dir = mkdtempSync(join(tmpdir(), "underway-copies-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const clock = new ManualClock();
  const [warnings, recalled] = [[], []];
  const start = () => {
    const agent = new AbortController();
    const log = { warn: (_message, { error }) => warnings.push(error) };
    const copies = new DiskCopies(dir, PATIENCE_MS, { clock, log, signal: agent.signal });
    const open = (signal = agent.signal) => copies.open("key", signal, (value) => recalled.push(value));
    return { agent, copies, open };
  };
  const first = start();
  first.open()(() => ({ word: "old" }));
  first.agent.abort();
  return { dir, clock, warnings, recalled, ...start(), files: () => readdirSync(dir) };
}

test.for([
  ["is used once the API has been silent for a while", false, [{ word: "old" }]],
  ["is not used if the API answers", true, []],
])("an earlier agent's copy %s", ([, answers, expected]) => {
  const { clock, open, recalled } = inherited();
  const keep = open();
  clock.advance(PATIENCE_MS - 1);
  expect(recalled).toEqual([]);
  if (answers) keep(() => ({ word: "new" }));
  clock.advance(1);
  expect(recalled).toEqual(expected);
});

test("a copy goes with its last holder, and a write that was due does not bring it back", () => {
  const { clock, copies, open, files } = inherited();
  const holders = [new AbortController(), new AbortController()];
  const [, keep] = holders.map(({ signal }) => open(signal));
  holders[0].abort();
  copies.sweep();
  expect(files()).toHaveLength(1);
  keep(() => ({ word: "new" }));
  holders[1].abort();
  clock.advance(PATIENCE_MS);
  expect(files()).toEqual([]);
});

test("a copy that nothing has opened is swept away", () => {
  const { copies, files } = inherited();
  copies.sweep();
  expect(files()).toEqual([]);
});

test.for([
  ["cut short", '{"version":1,"rec', []],
  ["of a later release", '{"version":2,"record":{}}', [expect.stringContaining("later release")]],
])("a copy that is %s is done without", ([, text, expected]) => {
  const { dir, clock, open, files, recalled, warnings } = inherited();
  writeFileSync(join(dir, files()[0]), text);
  open();
  clock.advance(PATIENCE_MS);
  expect({ recalled, warnings }).toEqual({ recalled: [], warnings: expected });
});
