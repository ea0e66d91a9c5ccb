// These wait for real minutes, so they share one file, in which they run side by side.
import { expect } from "vitest";
import { CronJob, Job } from "../../src/model/generated/batch-v1.ts";
import { controllerOf } from "../../src/model/object.ts";
import { behaviour } from "../support/behaviour.ts";
import { names, NOWHERE, template, untilEvent } from "../support/workloads.ts";

const SCHEDULED_AT = "batch.kubernetes.io/cronjob-scheduled-timestamp";
const TWO_MINUTES = { timeout: 170_000 };

/** Its Jobs never end, unless `job` says otherwise. */
function cronJob(name, spec, job) {
  const pod = template(name, {}, { ...NOWHERE, restartPolicy: "Never" });
  const jobTemplate = { metadata: { labels: { app: name } }, spec: { template: pod, ...job } };
  return { metadata: { name }, spec: { schedule: "* * * * *", jobTemplate, ...spec } };
}

const untilJobs = (t, name, condition) => t.untilList(Job, { labelSelector: `app=${name}` }, condition);
const jobsOf = (t, name) => untilJobs(t, name, () => true);
const scheduledMs = (job) => Date.parse(job.metadata.annotations[SCHEDULED_AT]);

behaviour(
  "when a run is due beside a running Job, the concurrency policy decides; a suspended CronJob starts nothing",
  [97, 98, 99, 100],
  async (t) => {
    await t.create(CronJob, cronJob("suspended", { suspend: true }));
    const forbid = await t.create(CronJob, cronJob("forbid", { concurrencyPolicy: "Forbid" }));
    await t.create(CronJob, cronJob("replace", { concurrencyPolicy: "Replace" }));
    await t.create(CronJob, cronJob("allow", { timeZone: "Asia/Kolkata" }));
    const [replaced] = await untilJobs(t, "replace", (jobs) => jobs.length > 0);

    const [one, two] = await untilJobs(t, "allow", (jobs) => jobs.length === 2);
    expect(scheduledMs(two) - scheduledMs(one)).toBe(60_000);
    expect(one.metadata.name).toBe(`allow-${scheduledMs(one) / 60_000}`);
    expect([one.metadata.annotations[SCHEDULED_AT].slice(-6), controllerOf(one).name]).toEqual(["+05:30", "allow"]);
    const { status } = await t.until(CronJob, "allow", (it) => it.status.active?.length === 2);
    expect(Date.parse(status.lastScheduleTime)).toBe(scheduledMs(two));

    await untilJobs(t, "replace", (jobs) => jobs.length === 1 && scheduledMs(jobs[0]) > scheduledMs(replaced));

    await untilEvent(t, forbid, "JobAlreadyActive");
    const [blocker, ...others] = await jobsOf(t, "forbid");
    expect(others).toEqual([]);
    // The run that was held back is made up for.
    await t.remove(Job, blocker, { propagationPolicy: "Background" });
    await untilJobs(t, "forbid", (jobs) => jobs.some((job) => scheduledMs(job) > scheduledMs(blocker)));

    expect([await jobsOf(t, "suspended"), (await t.get(CronJob, "suspended")).status]).toEqual([[], {}]);
    await t.patch(CronJob, "suspended", { spec: { suspend: false } });
    expect((await untilJobs(t, "suspended", (jobs) => jobs.length > 0)).map(scheduledMs)).toEqual([scheduledMs(two)]);
  },
  TWO_MINUTES,
);

behaviour(
  "a CronJob keeps only as many finished Jobs as its limit says, those made by hand included",
  [],
  async (t) => {
    await t.create(CronJob, cronJob("tidy", { successfulJobsHistoryLimit: 1 }, { completions: 0 }));
    await t.kubectl("create", "job", "by-hand", "--from=cronjob/tidy");
    await t.untilGone(Job, "by-hand");
    const { status } = await t.until(CronJob, "tidy", (it) => it.status.lastScheduleTime && !it.status.active);
    expect(names(await jobsOf(t, "tidy"))).toEqual([`tidy-${Date.parse(status.lastScheduleTime) / 60_000}`]);
  },
  TWO_MINUTES,
);
