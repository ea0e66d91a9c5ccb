import { expect, test } from "vitest";
import { decide, NOW_MS, secondsAgo, stored, storedNode, storedPod } from "../../../test/support/decisions.ts";
import { Alert } from "../../model/alerts.ts";
import { DAY_MS, ManualClock } from "../../model/clock.ts";
import { ClusterOperator } from "../../model/generated/openshift-config-v1.ts";
import { Table } from "../../model/table.ts";
import { createAuthority } from "../../model/x509.ts";
import { certificateExpiring } from "./certificates.ts";
import { alertController } from "./controller.ts";
import { happeningRules } from "./happenings.ts";
import { hostnameLabelCollision, nodeDiskFilling } from "./nodes.ts";
import { waitOverdue } from "./waits.ts";

const judge = (rule, objects = [], options = {}) =>
  decide(alertController(rule), stored(ClusterOperator, "monitoring"), objects, options);
const raised = (...args) => judge(...args).of("create")[0]?.draft.message;

test("a label that differs from the node's name is no collision until another node has it", () => {
  const called = (name, label) => storedNode(name, { labels: { "kubernetes.io/hostname": label } });
  expect(raised(hostnameLabelCollision, [called("a", "x"), called("b", "b")])).toBeUndefined();
  expect(raised(hostnameLabelCollision, [called("a", "a"), called("b", "a")])).toMatch(
    /^2 nodes \(a, b\).*label node b/,
  );
});

test("a disk under pressure is named", () => {
  const status = { conditions: [{ type: "DiskPressure", status: "True", message: "nodefs is low" }] };
  expect(raised(nodeDiskFilling, [storedNode("a", { status }), storedNode("b")])).toBe(
    "Disk is short on a: nodefs is low",
  );
});

test("a wait is overdue after ten minutes, or two after a deletion's grace", () => {
  const waiting = (seconds, metadata) => {
    const wait = { type: "Waiting", status: "True", reason: "Unschedulable", lastTransitionTime: secondsAgo(seconds) };
    return [storedPod("web", { metadata, status: { conditions: [wait] } })];
  };
  expect(judge(waitOverdue, waiting(599))).toMatchObject({ actions: [], revisitAtMs: NOW_MS + 1000 });
  expect(raised(waitOverdue, waiting(600))).toMatch(/^Pod ns\/web .*\(Unschedulable\)/);
  expect(raised(waitOverdue, waiting(130, { deletionTimestamp: secondsAgo(120) }))).toBeDefined();
});

test("a certificate is reported thirty days ahead", () => {
  const server = createAuthority("server", { notBeforeMs: NOW_MS, notAfterMs: NOW_MS + 31 * DAY_MS });
  const rule = certificateExpiring(() => ({ server }));
  expect(judge(rule)).toMatchObject({ actions: [], revisitAtMs: NOW_MS + DAY_MS });
  expect(raised(rule, [], { nowMs: NOW_MS + DAY_MS })).toContain("server is valid until 2026-02-01");
});

test("fifty deletions are a burst only if they come close together, and a forced unmount outlives its pod", async () => {
  const [pods, clock] = [new Table(), new ManualClock(NOW_MS)];
  const [forced, burst] = happeningRules(pods, clock);
  const live = (...changes) => {
    for (const status of [{ phase: "Running" }, ...changes]) pods.set("ns/web", storedPod("web", { status }));
    pods.set("ns/web", undefined);
  };
  for (let count = 0; count < 49; count++) live();
  await clock.advance(301_000);
  for (let count = 0; count < 49; count++) live();
  expect([raised(burst), raised(forced)]).toEqual([undefined, undefined]);
  live({ phase: "Running", conditions: [{ type: "UnmountForced", status: "True", message: "It hung." }] });
  expect(raised(burst)).toContain("50 or more");
  expect(raised(forced)).toContain("pod ns/web: It hung.");
});

test("an alert about a past event outlasts a restart of the server, until its end", () => {
  const [forgetful] = happeningRules(new Table(), new ManualClock(NOW_MS));
  const alert = [stored(Alert, "unmount-forced", { endsAt: secondsAgo(-60) })];
  expect(judge(forgetful, alert)).toMatchObject({ actions: [], revisitAtMs: NOW_MS + 60_000 });
  expect(judge(forgetful, alert, { nowMs: NOW_MS + 60_000 }).deleted).toEqual(["unmount-forced"]);
});
