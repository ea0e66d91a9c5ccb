import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { ManualClock } from "../model/clock.ts";
import { startMs } from "../model/x509.ts";
import { probe } from "../node/pods/probes.ts";
import { reportClockJumps } from "./clock-jumps.ts";
import { renewed } from "./credentials.ts";
import { newSettings } from "./settings.ts";

const [HOUR_MS, YEAR_MS] = [3600_000, 365 * 86_400_000];

test("each jump is logged once, with its direction and size, and time that passes is not", () => {
  const [clock, steady, lines] = [new ManualClock(), new ManualClock(0), []];
  reportClockJumps(clock, () => steady.nowMs(), {
    warn: (message, { seconds }) => lines.push(`${message} ${seconds}`),
  });
  for (const byMs of [0, HOUR_MS, 0, -60_000, 1000]) {
    clock.jump(byMs);
    for (const each of [steady, clock]) each.advance(10_000);
  }
  expect(lines).toEqual([expect.stringMatching(/jumped ahead.* 3600$/), expect.stringMatching(/jumped back.* 60$/)]);
});

test("certificates issued while the clock was ahead are replaced, and a clock from before the cluster is named", () => {
  const [settings, nowMs] = [newSettings(), Date.UTC(2026, 0, 2)];
  const ahead = renewed(renewed(undefined, settings, nowMs), settings, nowMs + 10 * YEAR_MS);
  const mended = renewed(ahead, settings, nowMs);
  expect(Math.max(...Object.values(mended.issued).map(({ cert }) => startMs(cert)))).toBeLessThan(nowMs);
  expect(mended.ca).toEqual(ahead.ca);
  expect(() => renewed(mended, settings, 0)).toThrow(
    "clock says 1970-01-01T00:00:00Z, and the cluster's certificates begin at 2026-01-01T00:00:00Z; set the clock",
  );
});

test("probes keep their period when the clock is set back", async () => {
  const [clock, ended] = [new ManualClock(), new AbortController()];
  let checks = 0;
  const probing = { clock, startedAtMs: clock.nowMs(), signal: ended.signal, isStopping: () => false, report() {} };
  const container = { livenessProbe: { periodSeconds: 10 } };
  const done = probe({ ...probing, container, check: async () => void checks++ }, true);
  clock.jump(-HOUR_MS);
  for (let period = 0; period < 3; period++) {
    clock.advance(10_000);
    await setImmediate();
  }
  ended.abort();
  await done;
  expect(checks).toBe(3);
});
