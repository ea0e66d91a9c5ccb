import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { smallDisk } from "../../test/support/disks.ts";
import { DAY_MS, ManualClock } from "../model/clock.ts";
import { expiryMs } from "../model/x509.ts";
import { adminAccess, writeKubeconfig } from "./admin.ts";
import { renewed } from "./credentials.ts";
import { ClusterDir } from "./directory.ts";
import { readRecord, writeRecord } from "./files.ts";
import { LogReader } from "./log-reader.ts";
import { fileLog, olderLog } from "./log.ts";
import { newSettings } from "./settings.ts";

const scratch = mkdtempSync(join(tmpdir(), "underway-state-"));
afterAll(() => rmSync(scratch, { recursive: true }));

test("certificates are renewed in their last year, under the same authority, and the kubeconfig follows", () => {
  const [settings, startMs, dir] = [newSettings(), Date.UTC(2026, 0, 1), new ClusterDir(scratch)];
  const first = renewed(undefined, settings, startMs);
  expect(renewed(first, settings, startMs + 300 * DAY_MS)).toEqual(first);
  const later = renewed(first, settings, startMs + 400 * DAY_MS);
  expect({ ...later, issued: {} }).toEqual({ ...first, issued: {} });
  for (const { cert } of Object.values(later.issued)) expect(expiryMs(cert)).toBe(startMs + 1130 * DAY_MS);

  writeKubeconfig(dir, adminAccess(settings, first), undefined);
  writeFileSync(dir.kubeconfig, "# the user's own\n", { flag: "a" });
  writeKubeconfig(dir, adminAccess(settings, later), adminAccess(settings, first));
  const text = readFileSync(dir.kubeconfig, "utf8");
  for (const part of [btoa(later.issued.admin.cert), btoa(later.issued.admin.key), "the user's own"]) {
    expect(text).toContain(part);
  }
  expect(statSync(dir.kubeconfig).mode & 0o777).toBe(0o600);
});

test("a record that is damaged, or from a later release, is refused by name", () => {
  const file = join(scratch, "record.json");
  writeRecord(file, { a: 1 });
  expect(readRecord(file)).toEqual({ version: 1, a: 1 });
  for (const [text, fault] of [
    ['{"version": 2}', "was written by a later release"],
    ['{"vers', "is damaged"],
    ["null", "has no format version"],
  ]) {
    writeFileSync(file, text);
    expect(() => readRecord(file)).toThrow(`${file} ${fault}`);
  }
});

test("on a full disk a record stays as it was, and the error says why", async () => {
  const disk = await smallDisk("1m");
  const file = join(disk, "record.json");
  writeRecord(file, { a: 1 });
  expect(() => writeRecord(file, { a: "x".repeat(2 ** 21) })).toThrow(`${file} cannot be written: its disk is full.`);
  expect([readdirSync(disk), readRecord(file)]).toEqual([["record.json"], { version: 1, a: 1 }]);
});

test("a log stays within its bound, and a reader that keeps up sees each line once", () => {
  const file = join(scratch, "server.log");
  const [log, reader] = [fileLog(file, new ManualClock(), 1000), new LogReader(file)];
  const seen = [];
  for (let count = 1; count <= 200; count++) {
    log.info("counted", { count, message: "not\nthis" });
    if (count % 5 === 0) seen.push(...reader.newLines().map((line) => JSON.parse(line)));
  }
  expect(seen).toMatchObject(Array.from({ length: 200 }, (_, index) => ({ message: "counted", count: index + 1 })));
  expect(statSync(olderLog(file)).size).toBeLessThan(1100);
});
