import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../test/support/api.ts";
import { until } from "../../test/support/until.ts";
import { Service } from "../model/generated/core-v1.ts";

test("a node's watches are counted while they are open, for those who may see that", async () => {
  const server = await startTestApi();
  onTestFinished(() => server.stop());
  const node = server.overHttp(server.issue("system:node:a", "system:nodes"));
  const request = { method: "GET", path: "/metrics" };
  const counted = async () => (await server.client.request(request)).match(/.*node="a".*/g);
  const stops = [new AbortController(), new AbortController()];
  for (const { signal } of stops) await node.watch(Service, { signal }).next();
  expect(await counted()).toEqual(['underway_open_watches{node="a",resource="services"} 2']);
  for (const stop of stops) stop.abort();
  await until(async () => expect(await counted()).toBeNull());
  await expect(server.overHttp(server.issue("ann")).request(request)).rejects.toMatchObject({ status: { code: 403 } });
});
