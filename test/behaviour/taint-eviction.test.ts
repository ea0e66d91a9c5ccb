import { expect } from "vitest";
import { Node, Pod } from "../../src/model/generated/core-v1.ts";
import { behaviour } from "../support/behaviour.ts";
import { names, reservedPod, reserveNode, untilBound } from "../support/workloads.ts";

const TAINT = { key: "example.com/maintenance", effect: "NoExecute" };
const tolerating = (tolerationSeconds) => ({ tolerations: [{ ...TAINT, operator: "Exists", tolerationSeconds }] });
const taint = (t, node) => t.edit(Node, node, ({ spec }) => spec.taints.push(TAINT));
const podsLeft = async (t) => names((await t.client.list(Pod, { namespace: t.namespace })).items);

behaviour("a NoExecute taint evicts each pod when its toleration runs out", [270], async (t) => {
  const node = await reserveNode(t);
  const pods = { never: {}, briefly: tolerating(2), long: tolerating(3600), always: tolerating() };
  for (const [name, spec] of Object.entries(pods)) await untilBound(t, reservedPod(t, name, {}, spec));

  const taintedAtMs = Date.now();
  await taint(t, node);
  await t.untilGone(Pod, "never");
  await t.untilGone(Pod, "briefly");
  expect(Date.now() - taintedAtMs).toBeGreaterThanOrEqual(2000);
  expect(await podsLeft(t)).toEqual(["always", "long"]);
});

behaviour("removing the taint calls off the eviction", [271], async (t) => {
  const [repaired, other] = await Promise.all([reserveNode(t), reserveNode(t)]);
  await reservedPod(t, "spared", {}, { nodeName: repaired, ...tolerating(8) });
  await reservedPod(t, "intolerant", {}, { nodeName: repaired });
  // This one's eviction shows that the time of the first has passed.
  await reservedPod(t, "timer", {}, { nodeName: other, ...tolerating(9) });

  await taint(t, repaired);
  await t.untilGone(Pod, "intolerant");
  await t.edit(Node, repaired, ({ spec }) => (spec.taints = spec.taints.filter(({ key }) => key !== TAINT.key)));
  await taint(t, other);
  await t.untilGone(Pod, "timer");
  expect(await podsLeft(t)).toEqual(["spared"]);
});
