import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { findCondition } from "../../model/conditions.ts";
import { Node, Pod } from "../../model/generated/core-v1.ts";
import { Registry } from "../../model/prometheus.ts";
import { runController } from "../../reconcile/loop.ts";
import { measuredScheduler } from "./metrics.ts";

test("the scheduler that a server runs does not overfill a node with pods that come together", async () => {
  const { client, loopEnvironment, stop } = await startTestApi();
  onTestFinished(stop);
  await client.create(Node, { metadata: { name: "n" }, status: { capacity: { cpu: "1", pods: "10" } } });
  const containers = [{ name: "main", image: "app", resources: { requests: { cpu: "400m" } } }];
  for (const name of "abcde")
    await client.create(Pod, { metadata: { namespace: "default", name }, spec: { containers } });

  const environment = { ...loopEnvironment, metrics: new Registry() };
  runController(measuredScheduler(environment), environment);
  const verdicts = async () =>
    (await client.list(Pod)).items.map(({ status }) => findCondition(status.conditions, "PodScheduled")?.status);
  await expect.poll(verdicts).not.toContain(undefined);
  expect((await verdicts()).toSorted()).toEqual(["False", "False", "False", "True", "True"]);
});
