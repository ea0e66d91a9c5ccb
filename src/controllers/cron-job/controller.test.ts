import { expect, test } from "vitest";
import { decide, NOW_MS, secondsAgo, stored } from "../../../test/support/decisions.ts";
import { timestamp } from "../../model/clock.ts";
import { CronJob, Job } from "../../model/generated/batch-v1.ts";
import { controlledBy } from "../../model/object.ts";
import { parseSchedule } from "../../model/schedule.ts";
import { cronJobController as controller } from "./controller.ts";
import { SCHEDULED_AT } from "./history.ts";
import { latestRun, nextRun, zonedTimestamp } from "./times.ts";

test.each([
  ["*/20 * * * *", undefined, "2026-01-01T00:40:00Z", ["2026-01-01T01:00:00Z", "2026-01-01T01:20:00Z"]],
  ["50/5 3 * * *", undefined, "2026-01-01T03:51:30Z", ["2026-01-01T03:55:00Z", "2026-01-02T03:50:00Z"]],
  ["@weekly", undefined, "2026-01-01T00:00:00Z", ["2026-01-04T00:00:00Z"]],
  ["@every 1h30m", undefined, "2026-01-01T00:00:07Z", ["2026-01-01T01:30:07Z", "2026-01-01T03:00:07Z"]],
  ["0 0 29 FEB ?", undefined, "2026-01-01T00:00:00Z", ["2028-02-29T00:00:00Z"]],
  // Either day will do when both are restricted, and a step restricts.
  ["0 0 13 * fri", undefined, "2026-01-08T00:00:00Z", ["2026-01-09T00:00:00Z", "2026-01-13T00:00:00Z"]],
  ["0 0 */15 * mon", undefined, "2026-01-12T00:00:00Z", ["2026-01-16T00:00:00Z", "2026-01-19T00:00:00Z"]],
  ["0 9 * * *", "Asia/Kathmandu", "2026-01-01T00:00:00Z", ["2026-01-01T09:00:00+05:45"]],
  ["0 9 * * *", "Europe/London", "2026-01-01T00:00:00Z", ["2026-01-01T09:00:00Z"]],
  // A skipped time does not fire, a repeated one fires twice, and a short day does not hide the next midnight.
  ["30 2 * * *", "America/New_York", "2026-03-07T12:00:00Z", ["2026-03-09T02:30:00-04:00"]],
  [
    "30 1 * * *",
    "America/New_York",
    "2026-11-01T00:00:00Z",
    ["2026-11-01T01:30:00-04:00", "2026-11-01T01:30:00-05:00"],
  ],
  ["0 0 * * mon", "America/New_York", "2026-03-07T12:00:00Z", ["2026-03-09T00:00:00-04:00"]],
])("%s in %s, from %s", (text, zone, from, expected) => {
  let atMs = Date.parse(from);
  expect(expected.map(() => zonedTimestamp((atMs = nextRun(parseSchedule(text), zone, atMs)), zone))).toEqual(expected);
});

test("the latest run is the one that stepping through all of them finds", () => {
  for (const text of ["* * * * *", "7,8 */5 * * *", "0 0 1 * *", "@every 17m"]) {
    for (let nowMs = NOW_MS; nowMs < NOW_MS + 3 * 86_400_000; nowMs += 9_999_999) {
      const schedule = parseSchedule(text);
      const sinceMs = NOW_MS - 1000;
      let last;
      for (let atMs = sinceMs; (atMs = nextRun(schedule, undefined, atMs)) <= nowMs;) last = atMs;
      expect(latestRun(schedule, undefined, sinceMs, nowMs)).toBe(last);
    }
  }
});

function cronJob(spec, status, ageSeconds = 7200) {
  const metadata = { creationTimestamp: secondsAgo(ageSeconds) };
  return stored(CronJob, "c", { metadata, spec: { schedule: "50 * * * *", jobTemplate: {}, ...spec }, status });
}

function run(ageSeconds, outcome) {
  const at = secondsAgo(ageSeconds);
  const metadata = {
    creationTimestamp: at,
    annotations: { [SCHEDULED_AT]: at },
    ownerReferences: [controlledBy(cronJob())],
  };
  const status = outcome && {
    conditions: [{ type: outcome, status: "True" }],
    completionTime: outcome === "Complete" ? at : undefined,
  };
  return stored(Job, `c-${Date.parse(at) / 60_000}`, { metadata, spec: {}, status });
}

test("of years of missed runs only the latest is made up for", () => {
  const { of, revisitAtMs } = decide(controller, cronJob({}, undefined, 1e8));
  expect(of("create").map(({ draft }) => draft.metadata.name)).toEqual([run(600).metadata.name]);
  expect(timestamp(revisitAtMs)).toBe("2026-01-01T00:50:00Z");
});

test("a run past its starting deadline is left out, and that is said", () => {
  expect(decide(controller, cronJob({ startingDeadlineSeconds: 600 })).of("create")).toHaveLength(1);
  const { actions, wait } = decide(controller, cronJob({ startingDeadlineSeconds: 599 }));
  expect([actions, wait.reason]).toEqual([[], "MissSchedule"]);
});

test("a run that was started but not noted is neither repeated nor pruned", () => {
  const spec = { successfulJobsHistoryLimit: 0 };
  const { actions, status } = decide(controller, cronJob(spec), [run(600, "Complete")]);
  expect([actions, status.lastScheduleTime]).toEqual([[], secondsAgo(600)]);
  const noted = decide(controller, cronJob(spec, status), [run(600, "Complete")]);
  expect([noted.of("create"), noted.of("delete")[0].options.cause.reason]).toEqual([[], "HistoryLimit"]);
});

test("Forbid waits for the running Job by name, and Replace deletes it first", () => {
  const running = run(4200);
  const { actions, wait } = decide(controller, cronJob({ concurrencyPolicy: "Forbid" }), [running]);
  expect([actions, wait.on[0].name]).toEqual([[], running.metadata.name]);
  const replacing = decide(controller, cronJob({ concurrencyPolicy: "Replace" }), [running]);
  expect(replacing.actions.map(({ type }) => type)).toEqual(["delete", "event", "create"]);
});

test("a schedule that no date matches says so", () => {
  expect(decide(controller, cronJob({ schedule: "0 0 30 2 *" })).wait.reason).toBe("InvalidSchedule");
});
